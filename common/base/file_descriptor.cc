#include "common/base/file_descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/base/system_failure.h"

namespace shoal {

absl::StatusOr<FileDescriptor> FileDescriptor::Open(const std::string& path, int flags,
                                                    std::string name, unsigned mode) {
  if (name.empty()) name = path;
  FileDescriptor file(std::move(name), -1);
  // Non-blocking, because opening a pipe that has nobody at its other end would wait for ever.
  file.number_ = open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode);
  if (file.number_ < 0) return file.Failure((flags & O_ACCMODE) == O_RDONLY ? "read" : "write");
  return file;
}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(name_, other.name_);
  std::swap(number_, other.number_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<int64_t> FileDescriptor::Size() const {
  struct stat info;
  if (fstat(number_, &info) != 0) return Failure("read");
  return info.st_size;
}

absl::Status FileDescriptor::ReadAt(int64_t offset, absl::Span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure("read");
    if (count == 0) return absl::UnavailableError(name_ + ": cannot read: it ends early");
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status FileDescriptor::WriteAt(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure("write");
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status FileDescriptor::Truncate(int64_t size) const {
  return ftruncate(number_, size) == 0 ? absl::OkStatus() : Failure("write");
}

absl::Status FileDescriptor::Sync() const {
  // Some file systems cannot sync a folder, and have no need to.
  return fsync(number_) == 0 || errno == EINVAL ? absl::OkStatus() : Failure("write");
}

absl::Status FileDescriptor::Failure(std::string_view action) const {
  return SystemFailure(name_, action, errno);
}

}  // namespace shoal
