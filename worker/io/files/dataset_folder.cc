#include "worker/io/files/dataset_folder.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/dataset_splits.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/unpack.h"

namespace shoal {
namespace {

using Names = std::vector<std::string>;

// A repository has its files at most in a subset's folder, in a split's folder.
constexpr int kMaxDepth = 3;

std::string Inside(const std::string& folder, std::string_view name) {
  return std::filesystem::path(folder) / name;
}

// Whether a file beside Parquet or Arrow files only describes them, as those of Spark do.
bool IsCompanion(std::string_view name) {
  return name.starts_with('_') || name.starts_with("dataset_info") || name.ends_with(".md") ||
         name.ends_with(".py") || name.ends_with(".lock");
}

// The names in a folder, sorted, without clutter.
struct Entries {
  Names columnar;
  Names other_files;
  Names folders;
};

// A folder that cannot be read seems empty, and ListDataFiles then says why.
Entries EntriesOf(const std::string& folder) {
  Entries entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (IsClutter(name)) continue;
    if (IsDirectory(entry->path())) {
      entries.folders.push_back(name);
    } else if (IsNamedColumnar(name)) {
      entries.columnar.push_back(name);
    } else if (!IsCompanion(name)) {
      entries.other_files.push_back(name);
    }
  }
  if (error) return {};
  for (Names* names : {&entries.columnar, &entries.other_files, &entries.folders}) {
    std::ranges::sort(*names);
  }
  return entries;
}

// Returns the file names in `list`, which is a part of the JSON file `index`. With `field`, the
// list's items are objects that have the name there.
absl::StatusOr<Names> ListedNames(const std::string& index, const Json& list,
                                  std::string_view field) {
  if (!list.is_array() || list.empty()) {
    return InputError(index, "lists no data; save the data set again");
  }
  Names names;
  for (const Json& item : list) {
    const Json& name = field.empty() ? item : Member(item, field);
    if (!name.is_string() || !IsPlainFileName(name.get_ref<const std::string&>())) {
      return InputError(index, "lists ", ShowJson(item), ", which is not a name in its folder");
    }
    names.push_back(name.get<std::string>());
  }
  return names;
}

class FolderReader {
 public:
  FolderReader(Purpose use, std::string_view place) : use_(use), place_(place) {}

  absl::StatusOr<Names> List(const std::string& folder, int depth) const {
    if (depth > kMaxDepth) return Names();
    if (PathExists(Inside(folder, "dataset_dict.json"))) return OfDatasetDict(folder);
    const Entries entries = EntriesOf(folder);
    if (PathExists(Inside(folder, "state.json")) &&
        (!entries.columnar.empty() || PathExists(Inside(folder, "dataset_info.json")))) {
      return OfDataset(folder);
    }
    if (!entries.columnar.empty()) {
      return entries.folders.empty() ? OfShards(folder, entries) : Names();
    }
    if (!entries.other_files.empty() || entries.folders.empty()) return Names();
    // A folder that is not named as a split may be a part of any.
    if (entries.folders.size() > 1 && !std::ranges::all_of(entries.folders, NamesSplit)) {
      return Names();
    }
    const std::optional<size_t> split = ObviousSplit(entries.folders, use_);
    if (split) return List(Inside(folder, entries.folders[*split]), depth + 1);
    const std::string first = Inside(folder, entries.folders.front());
    if (EntriesOf(first).columnar.empty()) return Names();
    return NoObviousSplit(folder, entries.folders, first);
  }

 private:
  // `example` is the path or glob of one split.
  absl::Status NoObviousSplit(const std::string& folder, const Names& splits,
                              const std::string& example) const {
    return InputError(place_, Printable(folder), " has ",
                      splits.size() == 1 ? "only the split " : "the splits ", Listed(splits),
                      "; say which is meant, as in ", Printable(example));
  }

  absl::StatusOr<Names> OfDatasetDict(const std::string& folder) const {
    const std::string index = Inside(folder, "dataset_dict.json");
    ASSIGN_OR_RETURN(const Json dict, ReadJsonObject(index));
    ASSIGN_OR_RETURN(const Names splits, ListedNames(index, Member(dict, "splits"), ""));
    const std::optional<size_t> split = ObviousSplit(splits, use_);
    if (!split) return NoObviousSplit(folder, splits, Inside(folder, splits.back()));
    return OfDataset(Inside(folder, splits[*split]));
  }

  // The folder may also hold what `map` has cached, so only the listed files count.
  static absl::StatusOr<Names> OfDataset(const std::string& folder) {
    const std::string index = Inside(folder, "state.json");
    ASSIGN_OR_RETURN(const Json state, ReadJsonObject(index));
    if (!Member(state, "_indices_data_files").empty()) {
      return InputError(index, "selects rows as only old versions of the datasets library did; ",
                        "load the data set and save it again");
    }
    ASSIGN_OR_RETURN(Names files, ListedNames(index, Member(state, "_data_files"), "filename"));
    for (std::string& file : files) {
      file = Inside(folder, file);
      if (!PathExists(file)) {
        return InputError(file, "is missing, though state.json lists it; copy the folder again");
      }
    }
    return files;
  }

  absl::StatusOr<Names> OfShards(const std::string& folder, const Entries& entries) const {
    const std::string all =
        Inside(folder, "*" + std::filesystem::path(entries.columnar.front()).extension().string());
    if (!entries.other_files.empty()) {
      return InputError(place_, Printable(folder), " holds both ",
                        Printable(entries.columnar.front()), " and ",
                        Printable(entries.other_files.front()),
                        "; say which files are meant with a glob, as in ", Printable(all));
    }
    std::map<std::string, Names> by_split;
    for (const std::string& name : entries.columnar) {
      by_split[ParseShardName(name).split].push_back(name);
    }
    Names splits;
    for (const auto& [split, names] : by_split) splits.push_back(split);
    const std::optional<size_t> split = ObviousSplit(splits, use_);
    const std::string glob = Inside(folder, splits[split.value_or(splits.size() - 1)] + "*");
    if (!split) {
      if (splits.front().empty()) splits.front() = by_split[""].front();
      return NoObviousSplit(folder, splits, glob);
    }
    Names files = by_split[splits[*split]];
    for (std::string& file : files) {
      const std::optional<int64_t> shards = ParseShardName(file).shards;
      if (shards && *shards != std::ssize(files)) {
        return InputError(place_, Printable(file), " is one of ", Counted(*shards, "shard"),
                          ", but ", Printable(folder), " holds ", files.size(),
                          "; to read just those, give the glob ", Printable(glob));
      }
      file = Inside(folder, file);
    }
    return files;
  }

  Purpose use_;
  std::string_view place_;
};

}  // namespace

bool IsNamedColumnar(std::string_view path) {
  const std::string lower = absl::AsciiStrToLower(path);
  const std::string_view name = WithoutPackedExtension(lower);
  for (const char* end : {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather"}) {
    if (name.ends_with(end)) return true;
  }
  return false;
}

absl::StatusOr<Names> ListDatasetFolder(const std::string& folder, Purpose use,
                                        std::string_view place) {
  if (!IsDirectory(folder)) return Names();
  return FolderReader(use, place).List(folder, 0);
}

}  // namespace shoal
