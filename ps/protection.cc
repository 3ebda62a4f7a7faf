#include "ps/protection.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/user_key.h"

namespace shoal::ps {
namespace {

constexpr std::string_view kRunKeyFile = "job.key";

std::string PathIn(const std::string& run_dir, std::string_view key_file) {
  return std::filesystem::path(run_dir) / key_file;
}

absl::Status TakeGivenKey(const std::string& path, Protection& protection) {
  ASSIGN_OR_RETURN(protection.key, JobKey::Read(path));
  std::error_code ignored;
  protection.key_file = std::filesystem::absolute(path, ignored);
  return absl::OkStatus();
}

// An earlier run's key stays, for those who were given it, unless others could have read it.
absl::Status TakeRunKey(const std::string& run_dir, Protection& protection) {
  protection.key_file = kRunKeyFile;
  const std::string path = PathIn(run_dir, kRunKeyFile);
  if (struct stat file; stat(path.c_str(), &file) == 0 && file.st_size > 0) {
    const absl::StatusOr<std::string> text = ReadFile(path, JobKey::kMaxFileBytes);
    const absl::StatusOr<JobKey> earlier = text.ok() ? JobKey::Parse(*text, path) : text.status();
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

absl::Status TakeUserKey(const std::string& run_dir, Protection& protection) {
  if (const absl::Status made = MakeUserKey(); !made.ok()) {
    Log(absl::StrCat("the key is kept in output_dir, so join by that folder or with its ",
                     kRunKeyFile, "; a key of your own cannot be made: ", made.message()));
    return TakeRunKey(run_dir, protection);
  }
  const absl::StatusOr<JobKey> key = ReadUserKey();
  if (!key.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        key.status().message(), "; delete the file to get a new key, or give --key-file"));
  }
  protection.key = *key;
  protection.key_file = UserKeyPath();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Protection> Protection::Choose(const Config& config, const KeyFlags& flags,
                                              bool on_loopback) {
  const std::optional<Security> wanted = config.cluster.security;
  Protection protection;
  if (wanted == Security::kNone) return protection;
  if (!flags.file.empty()) {
    RETURN_IF_ERROR(TakeGivenKey(flags.file, protection));
  } else if (flags.make) {
    RETURN_IF_ERROR(TakeRunKey(config.output_dir, protection));
  } else {
    RETURN_IF_ERROR(TakeUserKey(config.output_dir, protection));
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

}  // namespace shoal::ps
