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
  // Non-blocking, because opening a pipe that has nobody at its other end would wait for ever.
  const int number = open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode);
  if (number >= 0) return FileDescriptor(std::move(name), number);
  return SystemFailure(name, (flags & O_ACCMODE) == O_RDONLY ? "read" : "write", errno);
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
  if (fstat(number_, &info) != 0) return SystemFailure(name_, "read", errno);
  return info.st_size;
}

absl::Status FileDescriptor::ReadAt(int64_t offset, absl::Span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemFailure(name_, "read", errno);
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
    if (count < 0) return SystemFailure(name_, "write", errno);
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status FileDescriptor::Truncate(int64_t size) const {
  return ftruncate(number_, size) == 0 ? absl::OkStatus() : SystemFailure(name_, "write", errno);
}

absl::Status FileDescriptor::Sync() const {
  // Some file systems cannot sync a folder, and have no need to.
  return fsync(number_) == 0 || errno == EINVAL ? absl::OkStatus()
                                                : SystemFailure(name_, "write", errno);
}

}  // namespace shoal
