#ifndef COMMON_BASE_FILE_DESCRIPTOR_H_
#define COMMON_BASE_FILE_DESCRIPTOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace shoal {

// An open file or folder. Every error names the path and the system's reason. It is
// ResourceExhausted for a full disk or quota, a limit on file size or a lack of descriptors, which
// may all pass, and otherwise Unavailable.
class FileDescriptor {
 public:
  // `flags` and `mode` are those of open(2). `name` stands for the path in messages, if it is
  // given.
  static absl::StatusOr<FileDescriptor> Open(const std::string& path, int flags,
                                             std::string name = "", unsigned mode = 0666);

  FileDescriptor(FileDescriptor&& other) noexcept { *this = std::move(other); }
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();

  int number() const { return number_; }

  absl::StatusOr<int64_t> Size() const;
  // ReadAt and WriteAt fail unless they have moved every byte.
  absl::Status ReadAt(int64_t offset, absl::Span<char> bytes) const;
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  absl::Status Truncate(int64_t size) const;
  absl::Status Sync() const;

 private:
  FileDescriptor(std::string name, int number) : name_(std::move(name)), number_(number) {}

  std::string name_;
  int number_ = -1;
};

}  // namespace shoal

#endif  // COMMON_BASE_FILE_DESCRIPTOR_H_
