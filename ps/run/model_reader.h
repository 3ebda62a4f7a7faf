#ifndef PS_RUN_MODEL_READER_H_
#define PS_RUN_MODEL_READER_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/tensors/parameters.h"
#include "ps/run/model_layout.h"

namespace shoal::ps {

// Reads the weights that a ModelWriter wrote back into the flat space.
class ModelReader {
 public:
  // Reads only the header. DataLoss says that `weights` does not hold `parameters`. `path` is for
  // messages.
  static absl::StatusOr<ModelReader> Open(FileDescriptor weights, const std::string& path,
                                          const ParameterList& parameters);

  // Fills `values` with the range of the flat space that starts at `offset`.
  absl::Status Read(int64_t offset, absl::Span<float> values) const;

  const FileDescriptor& file() const { return file_; }
  const ModelLayout& layout() const { return layout_; }

 private:
  ModelReader(FileDescriptor file, ModelLayout layout)
      : file_(std::move(file)), layout_(std::move(layout)) {}

  FileDescriptor file_;
  ModelLayout layout_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_READER_H_
