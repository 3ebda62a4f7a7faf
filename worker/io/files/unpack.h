// Compressed files. Every reader of data gets its bytes from here.
#ifndef WORKER_IO_FILES_UNPACK_H_
#define WORKER_IO_FILES_UNPACK_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The most that one data file may hold, once unpacked.
inline constexpr int64_t kMaxDataFileBytes = int64_t{2} << 30;

// The usual extensions of packed files. They matter only where a name says what the content is.
inline constexpr std::array kPackedExtensions = {".gz", ".bz2", ".xz", ".zst", ".zip"};

// Returns "train.csv" for "train.csv.xz", and for "train.csv".
std::string_view WithoutPackedExtension(std::string_view name);

// Reads a file that is plain, compressed with gzip, bzip2, xz or zstd, or alone in a zip, whatever
// its name. Refuses other archives, well-known binary formats and content beyond `max_bytes`.
absl::StatusOr<std::string> ReadUnpacked(const std::string& path, int64_t max_bytes);

// Passes what ReadUnpacked would return to `consume` piece by piece, in constant memory. Damage may
// come to light only after the last piece.
absl::Status StreamUnpacked(const std::string& path, int64_t max_bytes,
                            absl::FunctionRef<absl::Status(std::string_view bytes)> consume);

// Returns the content of the file `member` in the archive `zip`. Errors begin with `place`.
absl::StatusOr<std::string> ReadZipMember(const std::string& place, std::string_view zip,
                                          std::string_view member, int64_t max_bytes);

}  // namespace shoal

#endif  // WORKER_IO_FILES_UNPACK_H_
