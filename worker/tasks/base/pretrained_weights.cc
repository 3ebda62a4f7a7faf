#include "worker/tasks/base/pretrained_weights.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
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

// Returns the same key for every spelling of a tensor's name.
std::string Key(std::string_view name, const LoadingRules& rules) {
  absl::ConsumePrefix(&name, rules.base);
  const std::string_view layer = name.substr(0, name.rfind('.'));
  if (const auto alias = rules.layer_aliases.find(layer); alias != rules.layer_aliases.end()) {
    return absl::StrCat(alias->second, name.substr(layer.size()));
  }
  if (layer.ends_with("LayerNorm") || layer.ends_with("layer_norm")) {
    if (name.ends_with(".gamma")) return absl::StrCat(layer, ".weight");
    if (name.ends_with(".beta")) return absl::StrCat(layer, ".bias");
  }
  return std::string(name);
}

bool Under(const std::string& prefix, const Parameter& parameter) {
  return !prefix.empty() && parameter.name.starts_with(prefix);
}

std::string Shape(const std::vector<int64_t>& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

// Row i of `values` becomes what row rows[i] was.
void ReorderRows(const std::vector<int32_t>& rows, absl::Span<float> values) {
  const std::vector<float> stored(values.begin(), values.end());
  const size_t width = values.size() / rows.size();
  for (size_t row = 0; row < rows.size(); ++row) {
    std::copy_n(&stored[rows[row] * width], width, &values[row * width]);
  }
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

absl::StatusOr<PretrainedWeights> PretrainedWeights::Match(std::vector<SafetensorsFile> files,
                                                           const ParameterList& parameters,
                                                           const LoadingRules& rules) {
  PretrainedWeights weights;
  weights.files_ = std::move(files);
  std::map<std::string, Source> stored;
  for (const SafetensorsFile& file : weights.files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (name.ends_with(".num_batches_tracked")) continue;  // PyTorch's batch norm counts steps.
      const auto [other, is_new] = stored.emplace(Key(name, rules), Source{&file, &name, &tensor});
      if (is_new) continue;
      return InputError(file.path(), "tensor ", Quoted(name), " is also stored as ",
                        Quoted(*other->second.name), " in ", Printable(other->second.file->path()));
    }
  }
  for (const auto& [ours, twin] : rules.tied) {
    if (stored.contains(ours) || !stored.contains(twin)) continue;
    stored.emplace(ours, stored.extract(twin).mapped());
  }

  const HeadReuse& reuse = rules.head_reuse;
  bool keeps_head = reuse.why_new.empty();
  for (const Parameter& parameter : parameters.tensors()) {
    if (!Under(rules.head, parameter)) continue;
    const auto source = stored.find(Key(parameter.name, rules));
    if (source == stored.end()) {
      keeps_head = false;
    } else if (source->second.tensor->shape != parameter.shape) {
      keeps_head = false;
      weights.other_head_ =
          absl::StrCat(" (the stored ", parameter.name, " is ", Shape(source->second.tensor->shape),
                       ", and this job needs ", Shape(parameter.shape), ")");
      break;
    } else if (!reuse.why_new.empty()) {
      weights.other_head_ = absl::StrCat(" (", reuse.why_new, ")");
    }
  }
  weights.head_prefix_ = rules.head;
  if (keeps_head) weights.head_rows_ = reuse.rows;

  std::vector<std::string> missing;
  for (const Parameter& parameter : parameters.tensors()) {
    const auto found = stored.find(Key(parameter.name, rules));
    const bool optional = std::ranges::any_of(
        rules.optional, [&](const std::string& prefix) { return Under(prefix, parameter); });
    if ((Under(rules.head, parameter) && !keeps_head) || (optional && found == stored.end())) {
      weights.new_.push_back(parameter.name);
      continue;
    }
    if (found == stored.end()) {
      missing.push_back(parameter.name);
      continue;
    }
    const auto [file, name, tensor] = found->second;
    if (tensor->shape != parameter.shape) {
      return InputError(file->path(), "tensor ", Quoted(*name), " has shape ", Shape(tensor->shape),
                        ", but the model needs ", Shape(parameter.shape));
    }
    if (!tensor->IsFloat()) {
      return InputError(file->path(), "tensor ", Quoted(*name), " has type ", Quoted(tensor->dtype),
                        "; only F32, F16 and BF16 are read");
    }
    weights.loaded_.emplace_back(parameter, found->second);
    stored.erase(found);
  }
  for (const auto& [key, source] : stored) weights.unused_.push_back(*source.name);
  if (!missing.empty()) {
    return InputError(weights.files_.front().path(), "lacks ", Counted(missing.size(), "tensor"),
                      " of the model: ", Listed(missing, 3),
                      stored.empty() ? "" : "; it has others: " + Listed(weights.unused_, 3),
                      rules.uses_all ? "; is model.type right?" : "");
  }
  std::erase_if(stored, [&](const auto& entry) { return entry.first.starts_with(rules.head); });
  if (rules.uses_all && !stored.empty()) {
    const Source& extra = stored.begin()->second;
    return InputError(extra.file->path(), "has ", Counted(stored.size(), "tensor"),
                      " that the model lacks, such as ", Quoted(*extra.name),
                      "; is model.type right?");
  }
  return weights;
}

std::string PretrainedWeights::DescribeNew() const {
  return absl::StrCat(new_.empty() ? "none" : Listed(new_), other_head_);
}

std::vector<std::string> PretrainedWeights::Notes(const std::string& source) const {
  int64_t size = 0;
  for (const auto& [parameter, unused] : loaded_) size += parameter.size;
  return {absl::StrCat("Loaded from ", source, ": ", Counted(loaded_.size(), "tensor"), ", ",
                       Counted(size, "parameter"),
                       head_rows_.empty() ? "" : "; the head is reordered to this job's classes"),
          absl::StrCat("New tensors: ", DescribeNew()),
          absl::StrCat("Unused tensors: ", unused_.empty() ? "none" : Listed(unused_))};
}

absl::Status PretrainedWeights::Read(absl::Span<float> weights) const {
  for (const auto& [parameter, source] : loaded_) {
    const absl::Span<float> values = weights.subspan(parameter.offset, parameter.size);
    source.tensor->ReadFloats(values);
    if (!head_rows_.empty() && Under(head_prefix_, parameter)) ReorderRows(head_rows_, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return InputError(source.file->path(), "tensor ", Quoted(*source.name),
                        " holds a value that is not finite");
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal
