// The weights file of an exported model: its layout, its reader and its writer.
#ifndef PS_RUN_MODEL_FILE_H_
#define PS_RUN_MODEL_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/base/files.h"
#include "common/protocol/messages.h"
#include "common/tensors/parameters.h"

namespace shoal::ps {

// Where the values of a model's flat space lie in the safetensors file of its export.
class ModelLayout {
 public:
  // The values of one tensor within a range of the flat space.
  struct Part {
    int64_t first;  // Counted from the start of the range.
    int64_t count;
    ExportType type;
    std::vector<int64_t> places;  // Offsets in the file, one for each of the tensor's names.
  };

  explicit ModelLayout(const ParameterList& parameters);

  static int64_t BytesOf(ExportType type);

  const std::string& header() const { return header_; }
  int64_t file_bytes() const { return std::ssize(header_) + data_bytes_; }

  // Cuts the `count` values from `offset` at the borders of tensors.
  std::vector<Part> Parts(int64_t offset, int64_t count) const;

 private:
  std::vector<Parameter> tensors_;
  std::vector<std::vector<int64_t>> places_;  // Each name's offset after the header, by tensor.
  std::string header_;
  int64_t data_bytes_ = 0;
};

// Reads the weights that a ModelWriter wrote back into the flat space.
class ModelReader {
 public:
  // DataLoss says that `weights` does not hold `parameters`. `path` is for messages.
  static absl::StatusOr<ModelReader> Open(FileDescriptor weights, const std::string& path,
                                          const ParameterList& parameters);

  // Fills `values` with the range of the flat space that starts at `offset`.
  absl::Status Read(int64_t offset, absl::Span<float> values) const;

  const FileDescriptor& file() const { return file_; }

 private:
  ModelReader(FileDescriptor file, ModelLayout layout)
      : file_(std::move(file)), layout_(std::move(layout)) {}

  FileDescriptor file_;
  ModelLayout layout_;
};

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

#endif  // PS_RUN_MODEL_FILE_H_
