#include "worker/tasks/base/weight_files.h"

#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/hub/hub_cache.h"

namespace shoal {
namespace {

absl::StatusOr<std::set<std::string>> ReadShardNames(const std::string& index_path) {
  ASSIGN_OR_RETURN(const Json index, ReadJsonObject(index_path));
  std::set<std::string> names;
  for (const Json& name : Member(index, "weight_map")) {
    if (!name.is_string() || !hub::StaysInFolder(name.get<std::string>())) {
      return InputError(index_path, ShowJson(name), " is not a file in the model's folder");
    }
    names.insert(name.get<std::string>());
  }
  if (names.empty()) return InputError(index_path, "lists no files under weight_map");
  return names;
}

absl::StatusOr<std::vector<std::string>> FindWeightFiles(ModelFolder& folder) {
  ASSIGN_OR_RETURN(std::optional<std::string> path, folder.Find("model.safetensors"));
  if (path) return std::vector{*path};
  ASSIGN_OR_RETURN(path, folder.Find("model.safetensors.index.json"));
  if (!path) {
    return folder.Missing(
        "model.safetensors (pickles such as pytorch_model.bin are not read; transformers' "
        "save_pretrained converts them)");
  }
  ASSIGN_OR_RETURN(const std::set<std::string> names, ReadShardNames(*path));
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(path, folder.Find(name));
    if (!path) return folder.Missing(Printable(name));
    paths.push_back(*path);
  }
  return paths;
}

}  // namespace

absl::StatusOr<std::vector<SafetensorsFile>> OpenWeightFiles(ModelFolder& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, FindWeightFiles(folder));
  std::vector<SafetensorsFile> files;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(SafetensorsFile file, SafetensorsFile::Open(path));
    files.push_back(std::move(file));
  }
  return files;
}

}  // namespace shoal
