#ifndef PS_RUN_MODEL_WRITER_H_
#define PS_RUN_MODEL_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/files.h"
#include "common/protocol/messages.h"
#include "ps/run/model_layout.h"
#include "ps/run/model_reader.h"

namespace shoal::ps {

// Writes a Hugging Face model folder piece by piece, so that the weights need not fit in memory.
// No file appears before all have been written.
class ModelWriter {
 public:
  static constexpr std::string_view kWeightsFile = "model.safetensors";

  static absl::StatusOr<ModelWriter> Create(const std::string& folder, const Manifest& manifest);

  // Writes the range of the flat space that starts at `offset`.
  absl::Status Write(int64_t offset, absl::Span<const float> values);

  // Writes all of the flat space, from a model with the same tensors.
  absl::Status CopyWeightsFrom(const ModelReader& source);

  absl::Status Publish();

 private:
  explicit ModelWriter(const ParameterList& parameters) : layout_(parameters) {}

  ModelLayout layout_;
  std::vector<AtomicFile> files_;  // The weights are last.
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_WRITER_H_
