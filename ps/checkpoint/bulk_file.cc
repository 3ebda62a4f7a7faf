#include "ps/checkpoint/bulk_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal::ps {
namespace {

constexpr int64_t kFlushBytes = 32 << 20;
constexpr int64_t kLargeFileBytes = 512 << 20;

bool IsLarge(const FileDescriptor& file) {
  return file.number() >= 0 && file.Size().value_or(0) >= kLargeFileBytes;
}

std::string PartialPath(const std::string& path) {
  return absl::StrCat(path, ".partial-", absl::Hex(std::random_device()()));
}

// The only path by which a process without privileges can give a name to a file that has none.
std::string PathInProc(const FileDescriptor& file) {
  return absl::StrCat("/proc/self/fd/", file.number());
}

}  // namespace

void DropFromCache(const FileDescriptor& file, int64_t begin, int64_t end) {
  if (begin >= end || !IsLarge(file)) return;
  posix_fadvise(file.number(), begin, end - begin, POSIX_FADV_DONTNEED);
}

absl::StatusOr<BulkFile> BulkFile::Create(const std::string& path) {
  absl::StatusOr<FileDescriptor> opened =
      FileDescriptor::Open(std::filesystem::path(path).parent_path(), O_RDWR | O_TMPFILE, path);
  std::string partial_path;
  if (!opened.ok() || !PathExists(PathInProc(*opened))) {
    partial_path = PartialPath(path);
    opened = FileDescriptor::Open(partial_path, O_RDWR | O_CREAT | O_EXCL, path);
  }
  RETURN_IF_ERROR(opened.status());
  BulkFile file(*std::move(opened));
  file.path_ = path;
  file.partial_path_ = std::move(partial_path);
  return file;
}

absl::StatusOr<BulkFile> BulkFile::CreateSpool(const std::string& path) {
  ASSIGN_OR_RETURN(BulkFile file, Create(path));
  if (!file.partial_path_.empty()) unlink(std::exchange(file.partial_path_, {}).c_str());
  return file;
}

BulkFile::BulkFile(FileDescriptor file) : file_(std::move(file)) {}

BulkFile::BulkFile(BulkFile&& other) noexcept
    : file_(std::move(other.file_)),
      path_(std::move(other.path_)),
      partial_path_(std::exchange(other.partial_path_, {})),
      unflushed_bytes_(other.unflushed_bytes_) {}

BulkFile& BulkFile::operator=(BulkFile&& other) noexcept {
  std::swap(file_, other.file_);
  std::swap(path_, other.path_);
  std::swap(partial_path_, other.partial_path_);
  std::swap(unflushed_bytes_, other.unflushed_bytes_);
  return *this;
}

BulkFile::~BulkFile() {
  if (!partial_path_.empty()) unlink(partial_path_.c_str());
  // The last close of a file without a name frees its blocks, which takes seconds for gigabytes.
  if (IsLarge(file_)) std::thread([file = std::move(file_)] {}).detach();
}

absl::Status BulkFile::WriteAt(int64_t offset, std::string_view bytes) {
  for (; !bytes.empty(); offset += kFlushBytes) {
    const std::string_view piece = bytes.substr(0, kFlushBytes);
    bytes.remove_prefix(piece.size());
    RETURN_IF_ERROR(file_.WriteAt(offset, piece));
    unflushed_bytes_ += std::ssize(piece);
    if (unflushed_bytes_ < kFlushBytes) continue;
    unflushed_bytes_ = 0;
    // This waits for the last flush and starts the next. A write that failed is reported only once,
    // so the final sync would not repeat it. Other errors say that the call is not supported.
    if (sync_file_range(file_.number(), 0, 0,
                        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) != 0 &&
        errno != ENOSYS && errno != EINVAL && errno != EPERM && errno != EOPNOTSUPP) {
      return SystemFailure(path_, "write", errno);
    }
    DropFromCache(file_, 0, offset);
  }
  return absl::OkStatus();
}

absl::Status BulkFile::Publish() {
  // The first sync is the long one, during which a crash should find no name.
  RETURN_IF_ERROR(file_.Sync());
  if (partial_path_.empty()) {
    // A link cannot replace a file, so the file takes another name first.
    std::string partial_path = PartialPath(path_);
    if (linkat(AT_FDCWD, PathInProc(file_).c_str(), AT_FDCWD, partial_path.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return SystemFailure(path_, "write", errno);
    }
    partial_path_ = std::move(partial_path);
    RETURN_IF_ERROR(file_.Sync());
  }
  RETURN_IF_ERROR(Rename(partial_path_, path_));
  partial_path_.clear();
  return absl::OkStatus();
}

}  // namespace shoal::ps
