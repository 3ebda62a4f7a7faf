#include "worker/tasks/pretraining/cache_folder.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <random>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"

namespace shoal::pretraining {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartialInfix = ".partial-";

}  // namespace

std::string PartialPath(const std::string& target) {
  return absl::StrCat(target, kPartialInfix, absl::Hex(std::random_device()()));
}

absl::Status PublishUnlessPresent(const std::string& partial, const std::string& target) {
  absl::Status status;
  // Some file systems have no hard links.
  if (link(partial.c_str(), target.c_str()) != 0 && errno != EEXIST && !PathExists(target)) {
    status = Rename(partial, target);
  }
  unlink(partial.c_str());
  return status;
}

void RemoveLeftovers(const std::string& folder) {
  const fs::file_time_type stale = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const size_t infix = name.find(kPartialInfix);
    if (infix == std::string::npos) continue;
    std::error_code gone;
    const fs::file_time_type written = entry->last_write_time(gone);
    if (!gone && (written < stale || PathExists(fs::path(folder) / name.substr(0, infix)))) {
      unlink(entry->path().c_str());
    }
  }
}

}  // namespace shoal::pretraining
