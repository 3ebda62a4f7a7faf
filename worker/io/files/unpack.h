#ifndef WORKER_IO_FILES_UNPACK_H_
#define WORKER_IO_FILES_UNPACK_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The most that one data file may hold, once unpacked.
inline constexpr int64_t kMaxDataFileBytes = int64_t{2} << 30;

// The content of a file that is plain, gzipped or alone in a zip, whatever its name. Other archives
// and well-known binary formats are refused by name, and so is content beyond `max_bytes`.
absl::StatusOr<std::string> ReadUnpacked(const std::string& path, int64_t max_bytes);

// Passes the same content to `consume` piece by piece, in constant memory. Damage may come to light
// only after the last piece.
absl::Status StreamUnpacked(const std::string& path, int64_t max_bytes,
                            absl::FunctionRef<absl::Status(std::string_view bytes)> consume);

}  // namespace shoal

#endif  // WORKER_IO_FILES_UNPACK_H_
