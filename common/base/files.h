// Whole-file reading and writing. Every error names the path and the system's reason. A lack of
// descriptors, or of room to write, is ResourceExhausted, so that a caller can wait and try again.
// Any other failure is InvalidArgument when reading, and Unavailable when writing.
#ifndef COMMON_BASE_FILES_H_
#define COMMON_BASE_FILES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal {

// Reads a regular file of at most `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes);

// Creates `path` and its parents, unless they exist.
absl::Status CreateDirectories(const std::string& path);

absl::Status Rename(const std::string& from, const std::string& to);

// Whether `name` is that of a visible file directly inside a folder.
bool IsPlainFileName(std::string_view name);

bool PathExists(const std::string& path);
bool IsDirectory(const std::string& path);

// A file that appears under its name whole or not at all: it is written under a temporary name
// beside it, synced and renamed. Destroying it before Publish removes what was written.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);

  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  // Writes after the furthest byte written so far.
  absl::Status Append(std::string_view bytes);
  absl::Status WriteAt(int64_t offset, std::string_view bytes);
  // Without `sync` the file is whole for readers, but may be empty after a power cut.
  absl::Status Publish(bool sync = true);

 private:
  AtomicFile(std::string path, std::string temporary_path, FileDescriptor file);

  std::string path_;
  std::string temporary_path_;  // Empty once published or moved from.
  FileDescriptor file_;
  int64_t size_ = 0;
};

absl::Status WriteFileAtomically(const std::string& path, std::string_view bytes, bool sync = true);

// A read-only memory mapping of a whole regular file.
class MappedFile {
 public:
  static absl::StatusOr<MappedFile> Open(const std::string& path);

  std::string_view bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
};

}  // namespace shoal

#endif  // COMMON_BASE_FILES_H_
