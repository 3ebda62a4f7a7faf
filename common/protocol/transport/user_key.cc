#include "common/protocol/transport/user_key.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/files.h"
#include "common/base/process/home_folder.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal {

std::string UserKeyPath() {
  std::string folder = EnvironmentVariable("XDG_CONFIG_HOME");
  if (!folder.starts_with('/')) {
    const std::string home = HomeFolder();
    if (!home.starts_with('/')) return "";
    folder = home + "/.config";
  }
  return folder + "/shoal/user.key";
}

absl::Status MakeUserKey() {
  const std::string path = UserKeyPath();
  if (path.empty()) return absl::FailedPreconditionError("this user has no home folder");
  if (PathExists(path)) return absl::OkStatus();
  RETURN_IF_ERROR(CreateDirectories(std::filesystem::path(path).parent_path()));
  ASSIGN_OR_RETURN(const JobKey key, JobKey::Generate());
  return key.WriteUnlessPresent(path);
}

absl::StatusOr<JobKey> ReadUserKey() {
  const std::string path = UserKeyPath();
  if (struct stat file; stat(path.c_str(), &file) == 0 && file.st_uid != geteuid()) {
    return absl::InvalidArgumentError(path + " belongs to another user");
  }
  return JobKey::Read(path);
}

}  // namespace shoal
