#ifndef PS_RUN_LINE_FILE_H_
#define PS_RUN_LINE_FILE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal::ps {

// A file that grows by whole lines, each visible to readers at once. It has one writer.
class LineFile {
 public:
  // Creates the file if need be, and writes after what it holds.
  static absl::StatusOr<LineFile> Open(const std::string& path);

  // `lines` ends in a line break, or is empty. What cannot be written, as on a full disk, is kept
  // and goes first the next time.
  absl::Status Append(std::string_view lines);

  // Removes a last line that is incomplete, and then lines from the end until `keep` likes one.
  absl::Status DropFromEnd(const std::function<bool(std::string_view line)>& keep);

  // Visits every whole line, written or waiting, without its line break.
  absl::Status ForEachLine(const std::function<void(std::string_view line)>& visit) const;

 private:
  LineFile(FileDescriptor file, int64_t size) : file_(std::move(file)), size_(size) {}

  FileDescriptor file_;
  int64_t size_;
  std::string unwritten_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_LINE_FILE_H_
