#include "ps/protection.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/process/process.h"
#include "common/status_macros.h"

namespace shoal {
namespace {

constexpr std::string_view kOwnKeyFile = "job.key";

std::string PathIn(const std::string& run_dir, std::string_view key_file) {
  return std::filesystem::path(run_dir) / key_file;
}

absl::Status TakeGivenKey(const std::string& path, Protection& protection) {
  ASSIGN_OR_RETURN(protection.key, JobKey::Read(path));
  std::error_code ignored;
  protection.key_file = std::filesystem::absolute(path, ignored);
  if (struct stat file; stat(path.c_str(), &file) == 0 && (file.st_mode & S_IROTH) != 0) {
    Log(absl::StrCat("WARNING: every user may read the key in ", path, "; chmod 600 it"));
  }
  return absl::OkStatus();
}

// An earlier run's key stays, for those who were given it, unless others could have read it.
absl::Status TakeOwnKey(const std::string& run_dir, Protection& protection) {
  protection.key_file = kOwnKeyFile;
  const std::string path = PathIn(run_dir, kOwnKeyFile);
  if (struct stat file; stat(path.c_str(), &file) == 0 && file.st_size > 0) {
    const absl::StatusOr<JobKey> earlier = JobKey::Read(path);
    if (!earlier.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(earlier.status().message(), "; delete it to get a new one"));
    }
    protection.key = *earlier;
    if (file.st_uid == geteuid() && (file.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
      return absl::OkStatus();
    }
    Log(absl::StrCat("replacing ", path,
                     ", which others could read; to share a key, give --key-file"));
  }
  protection.key_is_new = true;
  ASSIGN_OR_RETURN(protection.key, JobKey::Generate());
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMayListenWithoutKey(const Config& config) {
  if (config.cluster.security == Security::kNone) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "listening beyond loopback needs a key: make one with `shoal keygen FILE` and give every "
      "process --key-file FILE, or set cluster.security to none on a network that you trust");
}

absl::StatusOr<Protection> Protection::Choose(const Config& config, const KeyFlags& flags,
                                              bool on_loopback) {
  const std::optional<Security> wanted = config.cluster.security;
  Protection protection;
  if (wanted == Security::kNone) return protection;
  if (!flags.file.empty()) {
    RETURN_IF_ERROR(TakeGivenKey(flags.file, protection));
  } else if (flags.make) {
    RETURN_IF_ERROR(TakeOwnKey(config.output_dir, protection));
  } else if (wanted) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("cluster.security"),
                     " needs a key: make one with `shoal keygen FILE`, and give --key-file FILE"));
  } else {
    if (!on_loopback) RETURN_IF_ERROR(CheckMayListenWithoutKey(config));
    return protection;
  }
  protection.security = wanted.value_or(on_loopback ? Security::kToken : Security::kEncrypted);
  return protection;
}

absl::Status Protection::Save(const std::string& run_dir) const {
  return key_is_new ? key->Write(PathIn(run_dir, key_file)) : absl::OkStatus();
}

std::string Protection::Describe(const std::string& run_dir, bool on_loopback) const {
  if (!key) {
    return absl::StrCat("none; ",
                        on_loopback ? "any user of this machine" : "anyone who can reach it",
                        " can join and read the job");
  }
  return absl::StrCat(security == Security::kToken ? "token" : "encrypted", ", with the key in ",
                      PathIn(run_dir, key_file));
}

}  // namespace shoal
