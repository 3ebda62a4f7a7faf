#ifndef WORKER_TABLES_TEMPORARY_FILE_H_
#define WORKER_TABLES_TEMPORARY_FILE_H_

#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal::worker {

// Opens a new file under $TMPDIR, or else /tmp. It is unlinked at once, so it ends with its
// descriptor, however the process ends.
absl::StatusOr<FileDescriptor> OpenTemporaryFile();

}  // namespace shoal::worker

#endif  // WORKER_TABLES_TEMPORARY_FILE_H_
