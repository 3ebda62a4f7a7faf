#ifndef WORKER_IO_HUB_PARTIAL_FILE_H_
#define WORKER_IO_HUB_PARTIAL_FILE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/file_descriptor.h"

namespace shoal::hub {

// The sizes of the files that downloads of `target` are writing or have left, by path.
std::map<std::string, int64_t> PartialFilesOf(const std::string& target);

// What one download has received so far. No other download writes into this file, so the bytes
// that were checked are the bytes that get published, whether or not the file system has locks.
// Every error is FailedPrecondition.
class PartialFile {
 public:
  // Begins with a copy of the longest partial file of `target`, and then removes those that have
  // not been written for `abandoned_after`.
  static absl::StatusOr<std::unique_ptr<PartialFile>> Create(const std::string& target,
                                                             absl::Duration abandoned_after);

  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  // Removes the partial files that have not grown since Create. This one stays for a later
  // download if it has content and the target is still missing.
  ~PartialFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }

  absl::Status Append(std::string_view bytes);
  absl::Status Clear();
  // Makes this file the target, unless another download has made that.
  absl::Status Publish();

 private:
  PartialFile(std::string target, std::string path, FileDescriptor file);

  // Stops at the first failure, since any beginning of the content is of use.
  void CopyFrom(const std::string& path, int64_t bytes);

  std::string target_;
  std::string path_;
  FileDescriptor file_;
  int64_t size_ = 0;
  std::map<std::string, int64_t> earlier_files_;
};

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_PARTIAL_FILE_H_
