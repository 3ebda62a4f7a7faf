#include "common/base/folders.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/file_descriptor.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

void RemoveStartingWith(const fs::path& folder, std::string_view prefix) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    std::error_code ignored;
    if (name.starts_with(prefix)) fs::remove_all(folder / name, ignored);
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error.value() != ENOENT) return SystemFailure(folder, "read", error.value());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::vector<int64_t>> ListSteps(const std::string& folder) {
  constexpr std::string_view kPrefix = "step-";
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  std::vector<int64_t> steps;
  for (const std::string& name : names) {
    int64_t step;
    if (absl::SimpleAtoi(absl::StripPrefix(name, kPrefix), &step) && step > 0 &&
        name == absl::StrCat(kPrefix, step)) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

absl::Status SyncPath(const std::string& path) {
  ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
  return file.Sync();
}

absl::StatusOr<std::string> MakeStagingFolder(const std::string& parent) {
  RemoveStartingWith(parent, ".writing");
  // The name is random so that a former writer of `parent` cannot mistake the folder for its own.
  std::string staging = absl::StrCat(parent, "/.writing-", absl::Hex(std::random_device()()));
  RETURN_IF_ERROR(CreateDirectories(staging));
  return staging;
}

absl::Status PublishFolder(const std::string& staging, const std::string& path) {
  RETURN_IF_ERROR(SyncPath(staging));
  if (PathExists(path)) RetireFolder(path);
  RETURN_IF_ERROR(Rename(staging, path));
  return SyncPath(fs::path(path).parent_path());
}

void RetireFolder(const std::string& path) {
  const fs::path trash = fs::path(path).replace_filename(".removing");
  std::error_code ignored;
  fs::remove_all(trash, ignored);
  fs::rename(path, trash, ignored);
  fs::remove_all(trash, ignored);
}

void RemovePartialFiles(const std::string& path) {
  RemoveStartingWith(fs::path(path).parent_path(),
                     fs::path(path).filename().string() + ".partial-");
}

}  // namespace shoal
