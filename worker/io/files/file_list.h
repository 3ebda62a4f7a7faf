#ifndef WORKER_IO_FILES_FILE_LIST_H_
#define WORKER_IO_FILES_FILE_LIST_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

// Whether a file of this name is a hidden file, a backup, a README or a licence.
bool IsClutter(std::string_view file_name);

// Lists the files that a path, a glob or a folder stands for: at least one, in byte order. A folder
// gives those directly in it, without clutter, and must have no subfolder. Errors begin
// with `place`.
absl::StatusOr<std::vector<std::string>> ListDataFiles(const std::string& pattern,
                                                       std::string_view place);

}  // namespace shoal

#endif  // WORKER_IO_FILES_FILE_LIST_H_
