#include "worker/tasks/base/model_config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/model_config.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

bool IsBuiltIn(const Json& type) {
  return std::ranges::any_of(ModelFamilies(),
                             [&](const ModelFamily& family) { return type == Json(family.name); });
}

}  // namespace

absl::StatusOr<ModelConfigFile> ReadModelConfig(const std::string& path,
                                                std::string_view model_type) {
  ASSIGN_OR_RETURN(Json fields, ReadJsonObject(path));
  // timm's configs have no type.
  const Json& type = Member(fields, "model_type");
  if (!type.is_null() && type != Json(model_type)) {
    return InputError(path, "model_type is ", ShowJson(type), ", but this job's model.type is ",
                      model_type, IsBuiltIn(type) ? "" : kOtherModelsAdvice);
  }
  return ModelConfigFile{path, std::move(fields)};
}

std::string ClassifierConfigText(Json fields, const std::vector<std::string>& class_names,
                                 std::string_view problem_type) {
  for (size_t id = 0; id < class_names.size(); ++id) {
    fields["id2label"][absl::StrCat(id)] = class_names[id];
    fields["label2id"][class_names[id]] = id;
  }
  if (!problem_type.empty()) fields["problem_type"] = problem_type;
  fields["dtype"] = "float32";
  return JsonFileText(fields);
}

}  // namespace shoal
