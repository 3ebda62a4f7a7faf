// Files and matchers for the tests of readers.
#ifndef WORKER_IO_TESTING_FIXTURES_H_
#define WORKER_IO_TESTING_FIXTURES_H_

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// A new, empty folder, removed on destruction.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }

  // Returns the file's path. `name` may have folders in it.
  std::string Write(std::string_view name, std::string_view content) const;

 private:
  std::string path_;
};

// `filter` is "gzip", "bzip2", "xz" or "zstd".
std::string Compressed(const char* filter, std::string_view content);

inline std::string Gzipped(std::string_view content) { return Compressed("gzip", content); }

// A zip archive of these names and contents. A name that ends with a slash is a folder.
std::string Zipped(const std::vector<std::pair<std::string, std::string>>& files);

std::string Utf16(std::u16string_view text, bool big_endian = false);

// An IDX file of unsigned bytes.
std::string IdxBytes(const std::vector<uint32_t>& dimensions, std::string_view values);

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// A Status or StatusOr with this code, and a message of one line that holds `part`.
MATCHER_P2(FailsWith, code, part, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && status.message().find(part) != std::string_view::npos &&
         status.message().find('\n') == std::string_view::npos;
}

inline auto IsBadInput(const std::string& part) {
  return FailsWith(absl::StatusCode::kInvalidArgument, part);
}

inline auto IsUnavailable(const std::string& part) {
  return FailsWith(absl::StatusCode::kUnavailable, part);
}

}  // namespace shoal

#endif  // WORKER_IO_TESTING_FIXTURES_H_
