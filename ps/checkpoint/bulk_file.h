// Files of many gigabytes, which pass through a server without filling its page cache.
#ifndef PS_CHECKPOINT_BULK_FILE_H_
#define PS_CHECKPOINT_BULK_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal::ps {

// Tells the kernel that the bytes from `begin` to `end` will not be read again soon. A file that is
// small enough to do no harm stays in the cache.
void DropFromCache(const FileDescriptor& file, int64_t begin, int64_t end);

// Errors are as FileDescriptor's. Destruction never waits for a large file's space to be freed.
class BulkFile {
 public:
  // Creates a file that appears under `path` when it is published. Until then it has no name, so a
  // crash leaves nothing. Where a file system cannot do that, it is named as an AtomicFile is.
  static absl::StatusOr<BulkFile> Create(const std::string& path);
  // Creates a file beside `path` that is never published, and has no name on any file system.
  static absl::StatusOr<BulkFile> CreateSpool(const std::string& path);

  // Takes a file that is only read.
  explicit BulkFile(FileDescriptor file);
  BulkFile(BulkFile&& other) noexcept;
  BulkFile& operator=(BulkFile&& other) noexcept;
  ~BulkFile();

  const FileDescriptor& descriptor() const { return file_; }

  // Waits whenever the disk is some tens of megabytes behind, so no sync has more than that to do.
  absl::Status WriteAt(int64_t offset, std::string_view bytes);

  // Syncs the file, and puts it in the place of whatever is at its path.
  absl::Status Publish();

 private:
  FileDescriptor file_;
  std::string path_;
  std::string partial_path_;     // The file's name until it is published, if it has one.
  int64_t unflushed_bytes_ = 0;  // What has been written since the disk was last set to work.
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_BULK_FILE_H_
