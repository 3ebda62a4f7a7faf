#ifndef WORKER_IO_FILES_ZIP_H_
#define WORKER_IO_FILES_ZIP_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace shoal {

// Passes the content of the one file in a zip archive to `consume`, piece by piece. Folders, hidden
// files and macOS's additions do not count, nor do READMEs and licences beside another file.
absl::Status StreamOnlyFileOfZip(const std::string& path,
                                 absl::FunctionRef<absl::Status(std::string_view bytes)> consume);

}  // namespace shoal

#endif  // WORKER_IO_FILES_ZIP_H_
