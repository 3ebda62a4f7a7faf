#ifndef PS_RUN_MODEL_WRITER_H_
#define PS_RUN_MODEL_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/files.h"
#include "common/protocol/messages.h"
#include "common/safetensors/writer.h"

namespace shoal {

// Writes a Hugging Face model folder piece by piece, so that the weights need not fit in memory.
// No file appears before all have been written.
class ModelWriter {
 public:
  static constexpr std::string_view kWeightsFile = "model.safetensors";

  static absl::StatusOr<ModelWriter> Create(const std::string& folder, const Manifest& manifest);

  // The stretch of the flat space that starts at `offset`.
  absl::Status Write(int64_t offset, absl::Span<const float> values);

  // All of the flat space, from a folder that a ModelWriter wrote for the same tensors.
  absl::Status CopyWeightsFrom(const std::string& folder);

  absl::Status Publish();

 private:
  // Gives each name of each tensor its place in the data.
  std::vector<SafetensorsEntry> Place();

  std::vector<AtomicFile> files_;  // The weights are last.
  std::vector<Parameter> tensors_;
  std::vector<std::vector<int64_t>> places_;  // By tensor and name, in bytes.
  int64_t data_offset_ = 0;
  int64_t data_bytes_ = 0;
};

}  // namespace shoal

#endif  // PS_RUN_MODEL_WRITER_H_
