// The checksums of a folder's files, in the form that `xxhsum -c` checks.
#ifndef PS_CHECKPOINT_CHECKSUMS_H_
#define PS_CHECKPOINT_CHECKSUMS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal::ps {

inline constexpr std::string_view kChecksumFile = "checksums.txt";

// The line of kChecksumFile for the file `name` in `folder`, as that is now.
absl::StatusOr<std::string> ChecksumLine(const std::string& folder, std::string_view name);

// Writes a kChecksumFile that covers the other visible files in `folder`.
absl::Status WriteChecksums(const std::string& folder);

// Opens all the files `names` of `folder` and then checks them, so the folder may be removed during
// the check. Only a missing file or a wrong checksum is DataLoss, since a file that cannot be read
// now may be whole.
absl::StatusOr<std::vector<FileDescriptor>> OpenChecked(const std::string& folder,
                                                        const std::vector<std::string_view>& names);

// All the bytes of a file that describes others, and so is small beside them.
absl::StatusOr<std::string> ReadAll(const FileDescriptor& file);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKSUMS_H_
