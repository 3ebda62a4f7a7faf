#include "common/base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal {
namespace {

absl::Status CannotRead(const std::string& path, std::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat(path, ": cannot read: ", reason));
}

// A lack of descriptors is the only failure to read that is not the input's fault.
absl::Status AsBadInput(const absl::Status& failure) {
  return absl::IsResourceExhausted(failure) ? failure
                                            : absl::InvalidArgumentError(failure.message());
}

absl::Status ReadFailure(const std::string& path) {
  return AsBadInput(SystemFailure(path, "read", errno));
}

struct RegularFile {
  FileDescriptor descriptor;
  int64_t size;
};

absl::StatusOr<RegularFile> OpenRegularFile(const std::string& path) {
  absl::StatusOr<FileDescriptor> file = FileDescriptor::Open(path, O_RDONLY);
  if (!file.ok()) return AsBadInput(file.status());
  struct stat info;
  if (fstat(file->number(), &info) != 0) return ReadFailure(path);
  if (S_ISDIR(info.st_mode)) return CannotRead(path, "it is a folder");
  if (!S_ISREG(info.st_mode)) return CannotRead(path, "it is not a regular file");
  return RegularFile{*std::move(file), info.st_size};
}

}  // namespace

// The file is not mapped, because a mapping faults if another host replaces or shortens the file.
absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const RegularFile file, OpenRegularFile(path));
  std::string bytes;
  int64_t filled = 0;
  // The size is only a hint, since the file may change while it is read.
  while (std::max(file.size, filled) <= max_bytes) {
    if (filled == std::ssize(bytes)) bytes.resize(std::max(file.size, 2 * filled) + 1);
    const ssize_t count = read(file.descriptor.number(), &bytes[filled], bytes.size() - filled);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ReadFailure(path);
    if (count == 0) {
      bytes.resize(filled);
      return bytes;
    }
    filled += count;
  }
  return CannotRead(path, absl::StrCat("it has ", std::max(file.size, filled),
                                       " bytes; the limit is ", max_bytes));
}

absl::Status CreateDirectories(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error) return absl::OkStatus();
  return SystemFailure(path, "create folder", error.value());
}

absl::Status Rename(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  return SystemFailure(to, "write", errno);
}

bool IsPlainFileName(std::string_view name) {
  return !name.empty() && name[0] != '.' &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

bool PathExists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool IsDirectory(const std::string& path) {
  struct stat info;
  return stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode);
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  // Random rather than the process id, which repeats across the hosts of a shared file system.
  std::string temporary_path = absl::StrCat(path, ".partial-", absl::Hex(std::random_device()()));
  ASSIGN_OR_RETURN(FileDescriptor file,
                   FileDescriptor::Open(temporary_path, O_WRONLY | O_CREAT | O_EXCL, path));
  return AtomicFile(path, std::move(temporary_path), std::move(file));
}

AtomicFile::AtomicFile(std::string path, std::string temporary_path, FileDescriptor file)
    : path_(std::move(path)), temporary_path_(std::move(temporary_path)), file_(std::move(file)) {}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_path_(std::exchange(other.temporary_path_, {})),
      file_(std::move(other.file_)),
      size_(other.size_) {}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

absl::Status AtomicFile::Append(std::string_view bytes) { return WriteAt(size_, bytes); }

absl::Status AtomicFile::WriteAt(int64_t offset, std::string_view bytes) {
  RETURN_IF_ERROR(file_.WriteAt(offset, bytes));
  size_ = std::max(size_, offset + std::ssize(bytes));
  return absl::OkStatus();
}

absl::Status AtomicFile::Publish(bool sync) {
  if (sync) RETURN_IF_ERROR(file_.Sync());
  RETURN_IF_ERROR(Rename(temporary_path_, path_));
  temporary_path_.clear();
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view bytes, bool sync) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file.Append(bytes));
  return file.Publish(sync);
}

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  ASSIGN_OR_RETURN(const RegularFile file, OpenRegularFile(path));
  MappedFile mapped;
  if (file.size == 0) return mapped;
  void* data = mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE, file.descriptor.number(), 0);
  if (data == MAP_FAILED) return ReadFailure(path);
  mapped.mapping_.reset(data, [size = file.size](void* start) { munmap(start, size); });
  mapped.bytes_ = {static_cast<const char*>(data), static_cast<size_t>(file.size)};
  return mapped;
}

}  // namespace shoal
