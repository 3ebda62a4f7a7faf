#include "worker/io/files/data_files.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/dataset_folder.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

// Folders that exist as they are written, such as the working directory, are not patterns.
std::string WithLiteralFolders(const std::string& pattern) {
  size_t literal = 0;
  for (size_t slash = 0; (slash = pattern.find('/', slash + 1)) != std::string::npos &&
                         IsDirectory(pattern.substr(0, slash));) {
    literal = slash;
  }
  std::string escaped;
  for (const char c : pattern.substr(0, literal)) {
    if (std::string_view("*?[]{},\\").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped + pattern.substr(literal);
}

std::vector<std::string> Glob(const std::string& pattern) {
  glob_t matches = {};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  return paths;
}

// Whether both keys name one folder, and it gives data.train the files that it gives data.eval.
bool TrainsOn(const Config& config, const std::vector<std::string>& eval_files) {
  std::error_code error;
  if (!std::filesystem::equivalent(config.data.train, config.data.eval, error)) return false;
  const auto trained = ListDatasetFolder(config.data.eval, Purpose::kTrain, "");
  return trained.ok() && *trained == eval_files;
}

}  // namespace

bool IsClutter(std::string_view file_name) {
  const std::string name = absl::AsciiStrToLower(file_name);
  if (name.starts_with(".") || name.starts_with("~$")) return true;
  const std::string stem = name.substr(0, name.find('.'));
  for (const char* known : {"_success", "readme", "license", "licence"}) {
    if (stem == known) return true;
  }
  if (name == "thumbs.db" || name == "desktop.ini") return true;
  return name.ends_with("~") || name.ends_with(".bak");
}

absl::StatusOr<std::vector<std::string>> ListDataFiles(const std::string& pattern,
                                                       std::string_view place) {
  std::vector<std::string> paths;
  std::string_view complaint = " matches no file";
  if (IsDirectory(pattern)) {
    complaint = " is a folder with no data file";
    std::error_code error;
    for (std::filesystem::directory_iterator entry(pattern, error), end; !error && entry != end;
         entry.increment(error)) {
      if (!IsClutter(entry->path().filename().string())) paths.push_back(entry->path());
    }
    if (error) return InputError(place, "cannot read ", Printable(pattern), ": ", error.message());
    if (const auto inner = std::ranges::find_if(paths, IsDirectory); inner != paths.end()) {
      return InputError(place, Printable(pattern), " holds the folder ", Printable(*inner),
                        "; say which files are meant with a glob: FOLDER/* for those directly in ",
                        "it, FOLDER/*/* for those one level down, or FOLDER/{*,*/*} for both");
    }
  } else if (PathExists(pattern)) {
    paths.push_back(pattern);
  } else if (pattern.find("**") != std::string::npos) {
    complaint = ": ** is not supported; list the levels, as in FOLDER/{*,*/*,*/*/*}";
  } else if (pattern.find_first_of("*?[{") != std::string::npos) {
    paths = Glob(WithLiteralFolders(pattern));
  } else {
    complaint = " does not exist";
  }
  std::erase_if(paths, IsDirectory);
  if (paths.empty()) return InputError(place, Printable(pattern), complaint);
  std::sort(paths.begin(), paths.end());
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

absl::StatusOr<std::vector<std::string>> ListDataFiles(const Config& config, DataKey key) {
  const Purpose use = key == DataKey::kTrain                ? Purpose::kTrain
                      : config.purpose == Purpose::kPredict ? Purpose::kPredict
                                                            : Purpose::kEvaluate;
  const std::string place = use == Purpose::kPredict
                                ? "--input"
                                : config.Place(use == Purpose::kTrain ? "data.train" : "data.eval");
  const std::string& pattern = DataPattern(config, key);
  ASSIGN_OR_RETURN(std::vector<std::string> paths, ListDatasetFolder(pattern, use, place));
  if (paths.empty()) return ListDataFiles(pattern, place);
  if (use == Purpose::kEvaluate && TrainsOn(config, paths)) {
    return InputError(place, Printable(pattern), " has no split to evaluate on but the rows of ",
                      "data.train; to hold some out, give data.eval= data.eval_fraction=0.1, or ",
                      "to score the training rows, name their files");
  }
  return paths;
}

}  // namespace shoal
