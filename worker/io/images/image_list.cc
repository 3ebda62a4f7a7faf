#include "worker/io/images/image_list.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"
#include "worker/io/images/image_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

bool IsHidden(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

absl::StatusOr<std::vector<fs::directory_entry>> VisibleIn(const fs::path& folder,
                                                           std::string_view place) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!IsHidden(entry->path())) entries.push_back(*entry);
  }
  if (!error) return entries;
  return InputError(place, "cannot read ", Printable(folder.string()), ": ", error.message());
}

// Lists the last folder of `trail` at any depth, following links. The others are its parents.
absl::Status AddFilesUnder(std::vector<fs::path>& trail, std::string_view place,
                           std::vector<std::string>& files) {
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, VisibleIn(trail.back(), place));
  std::error_code ignored;  // What cannot be looked at is a file, whose reading will fail.
  for (const fs::directory_entry& entry : entries) {
    if (!entry.is_directory(ignored)) {
      files.push_back(entry.path());
      continue;
    }
    if (std::ranges::any_of(
            trail, [&](const fs::path& outer) { return fs::equivalent(outer, entry, ignored); })) {
      return InputError(entry.path().string(), "is a link to a folder that holds it");
    }
    trail.push_back(entry.path());
    RETURN_IF_ERROR(AddFilesUnder(trail, place, files));
    trail.pop_back();
  }
  return absl::OkStatus();
}

// The folder with the earliest of `names`, in any case; empty if there is none.
std::string FirstNamed(const std::vector<fs::directory_entry>& folders,
                       std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const fs::directory_entry& folder : folders) {
      if (absl::EqualsIgnoreCase(folder.path().filename().string(), name)) return folder.path();
    }
  }
  return "";
}

}  // namespace

absl::StatusOr<ImageList> ListImages(const std::string& path, std::string_view place) {
  const bool is_folder = IsDirectory(path);
  std::vector<std::string> files;
  if (is_folder) {
    std::vector<fs::path> trail = {path};
    RETURN_IF_ERROR(AddFilesUnder(trail, place, files));
    std::ranges::sort(files);
  } else {
    ASSIGN_OR_RETURN(files, ListDataFiles(path, place));
  }
  ImageList list = {path};
  for (std::string& file : files) {
    if (!IsImageName(file) && file != path) {
      if (!IsClutter(fs::path(file).filename().string())) list.others.push_back(std::move(file));
      continue;
    }
    const fs::path folder = fs::path(file).parent_path();
    const std::string name =
        is_folder ? *folder.lexically_relative(path).begin() : folder.filename();
    list.folders.push_back(name == "." ? "" : name);
    list.paths.push_back(std::move(file));
  }
  return list;
}

absl::StatusOr<std::string> FolderOfSplit(const std::string& path, Split split,
                                          std::string_view place) {
  if (!IsDirectory(path)) return path;
  ASSIGN_OR_RETURN(std::vector<fs::directory_entry> folders, VisibleIn(path, place));
  std::erase_if(folders, [](const fs::path& entry) { return !IsDirectory(entry); });
  const std::string train = FirstNamed(folders, {"train", "training"});
  if (train.empty()) return path;
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> inside, VisibleIn(train, place));
  if (std::ranges::none_of(inside, [](const fs::path& entry) { return IsDirectory(entry); })) {
    return path;
  }
  const std::string eval =
      FirstNamed(folders, {"val", "valid", "validation", "dev", "eval", "test", "testing"});
  if (eval.empty() && folders.size() > 1) {
    const auto is_image = [](const fs::path& entry) { return IsImageName(entry.string()); };
    if (std::ranges::any_of(inside, is_image)) return path;
    return InputError(place, Printable(train),
                      " may be a split or a class; name it instead, or put a picture directly in "
                      "it if it is a class");
  }
  if (split == Split::kTrain || !eval.empty()) return split == Split::kTrain ? train : eval;
  return InputError(place, Printable(path), " has a folder train, but none named val or test");
}

}  // namespace shoal
