// Whether a file system has room for an export with tables, which may be far larger than anything
// that the servers store. Models without tables, and file systems that state no size, always pass.
#ifndef PS_RUN_EXPORT_ROOM_H_
#define PS_RUN_EXPORT_ROOM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/tensors/parameters.h"

namespace shoal::ps {

// InvalidArgument says that `copies` exports would not fit in the file system of `folder` even if
// that were empty and no row were stored.
absl::Status CheckExportCanFit(const std::string& folder, const ParameterList& parameters,
                               int copies = 1);

// ResourceExhausted says that an export with these rows does not fit in what is free now.
absl::Status CheckRoomForExport(const std::string& folder, const ParameterList& parameters,
                                const std::vector<int64_t>& exported_rows);

// The same for an export from servers, which store `stored_rows` of each table, or none if that is
// empty. It needs room for its spools too, which they have taken already if `are_spooled`.
absl::Status CheckRoomWithSpools(const std::string& folder, const ParameterList& parameters,
                                 const std::vector<int64_t>& stored_rows, bool are_spooled);

}  // namespace shoal::ps

#endif  // PS_RUN_EXPORT_ROOM_H_
