#include "common/base/folders.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <random>
#include <thread>
#include <utility>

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

// Removes a file, or a folder with its content. Freeing gigabytes takes seconds, and happens when a
// removed file is last closed, so large files are held open and then closed by another thread.
void RemoveWithoutWaiting(const fs::path& path) {
  constexpr uintmax_t kLargeFileBytes = 256 << 20;
  std::vector<FileDescriptor> large_files;
  const auto hold_if_large = [&large_files](const fs::path& file) {
    std::error_code error;
    if (fs::file_size(file, error) < kLargeFileBytes || error) return;
    absl::StatusOr<FileDescriptor> opened = FileDescriptor::Open(file, O_RDONLY);
    if (opened.ok()) large_files.push_back(*std::move(opened));
  };
  hold_if_large(path);
  for (const std::string& name : ListFolder(path).value_or(std::vector<std::string>())) {
    hold_if_large(path / name);
  }
  std::error_code error;
  fs::remove_all(path, error);
  if (large_files.empty()) return;
  if (!error) return std::thread([held = std::move(large_files)] {}).detach();
  // NFS keeps the folder of a file that is open.
  large_files.clear();
  fs::remove_all(path, error);
}

void RemoveStartingWith(const fs::path& folder, std::string_view prefix) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (name.starts_with(prefix)) RemoveWithoutWaiting(folder / name);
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
  RemoveWithoutWaiting(trash);
  std::error_code ignored;
  fs::rename(path, trash, ignored);
  RemoveWithoutWaiting(trash);
}

void RemovePartialFiles(const std::string& path) {
  RemoveStartingWith(fs::path(path).parent_path(),
                     fs::path(path).filename().string() + ".partial-");
}

}  // namespace shoal
