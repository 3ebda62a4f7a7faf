// The checksums of a folder's files, in the form that `xxhsum -c` checks.
#ifndef PS_CHECKPOINT_CHECKSUMS_H_
#define PS_CHECKPOINT_CHECKSUMS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

struct XXH3_state_s;

namespace shoal::ps {

inline constexpr std::string_view kChecksumFile = "checksums.txt";

// The checksum of a file whose bytes pass by in order.
class Checksum {
 public:
  Checksum();

  void Add(std::string_view bytes);
  // Adds all of `file`. Cancelled says that `stop` was requested.
  absl::Status AddFile(const FileDescriptor& file, const std::stop_token& stop = {});

  uint64_t value() const;
  // The line of kChecksumFile for a file `name` that has the bytes so far.
  std::string Line(std::string_view name) const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

uint64_t ChecksumOf(std::string_view bytes);

// The line of kChecksumFile for a file `name` that has `checksum`.
std::string ChecksumLine(std::string_view name, uint64_t checksum);
// The line of kChecksumFile for the file `name` in `folder`, as that is now.
absl::StatusOr<std::string> ChecksumLine(const std::string& folder, std::string_view name);

// Writes a kChecksumFile that covers the other visible files in `folder`. Those whose names are in
// `known_lines` are not read.
absl::Status WriteChecksums(const std::string& folder,
                            const std::map<std::string_view, std::string>& known_lines = {});

// A folder's kChecksumFile. Only a missing file or a wrong checksum is DataLoss, since a file that
// cannot be read now may be whole.
class ChecksumList {
 public:
  static absl::StatusOr<ChecksumList> Read(const std::string& folder);

  // Checks the folder's file `name`, whose checksum has been taken, or which is open as `file`.
  absl::Status CheckLine(std::string_view name, std::string_view line) const;
  absl::Status CheckFile(std::string_view name, const FileDescriptor& file,
                         const std::stop_token& stop = {}) const;

 private:
  std::string folder_;
  std::string lines_;
};

// Opens the files `names` of `folder`, which may then be removed while they are checked. A file
// that is missing is DataLoss.
absl::StatusOr<std::vector<FileDescriptor>> OpenNeeded(const std::string& folder,
                                                       const std::vector<std::string_view>& names);

// All the bytes of a file that describes others, and so is small beside them.
absl::StatusOr<std::string> ReadAll(const FileDescriptor& file);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKSUMS_H_
