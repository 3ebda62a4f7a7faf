#include "worker/tables/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/protocol/transport/network.h"

namespace shoal::worker {

absl::StatusOr<FileDescriptor> OpenTemporaryFile() {
  const std::string folder = EnvironmentVariable("TMPDIR");
  // Not every file system has O_TMPFILE.
  const std::string path = absl::StrCat(folder.empty() ? "/tmp" : folder, "/shoal-", RandomId());
  absl::StatusOr<FileDescriptor> file =
      FileDescriptor::Open(path, O_RDWR | O_CREAT | O_EXCL, "", 0600);
  if (file.ok()) unlink(path.c_str());
  return file;
}

}  // namespace shoal::worker
