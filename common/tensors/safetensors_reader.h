#ifndef COMMON_TENSORS_SAFETENSORS_READER_H_
#define COMMON_TENSORS_SAFETENSORS_READER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/files.h"

namespace shoal {

// A tensor inside a SafetensorsFile, good while that lives.
struct StoredTensor {
  std::string dtype;  // As the file names it, such as "F32" or "I64".
  std::vector<int64_t> shape;
  std::string_view bytes;  // Not aligned.

  // Whether the dtype is F32, F16 or BF16. If so, `bytes` has been checked against `shape`.
  bool IsFloat() const;

  // Widens a float tensor to fp32. `values` has one place for each element.
  void ReadFloats(absl::Span<float> values) const;
};

// A memory-mapped safetensors file. Immutable, and so safe to share between threads.
class SafetensorsFile {
 public:
  static constexpr int64_t kMaxHeaderBytes = 16 << 20;

  // Checks the whole header. A file that is cut short, damaged or something else (a pickle, a Git
  // LFS pointer) is InvalidArgument, with a message that says which.
  static absl::StatusOr<SafetensorsFile> Open(const std::string& path);

  const std::string& path() const { return path_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

 private:
  SafetensorsFile(std::string path, MappedFile file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  MappedFile file_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace shoal

#endif  // COMMON_TENSORS_SAFETENSORS_READER_H_
