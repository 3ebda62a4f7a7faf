#include "worker/tasks/base/model_config.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {

absl::StatusOr<ModelConfigFile> ReadModelConfig(const std::string& path,
                                                std::string_view model_type) {
  ASSIGN_OR_RETURN(Json fields, ReadJsonObject(path));
  // The earliest BERT configs have no type.
  const Json& type = Member(fields, "model_type");
  if (!type.is_null() && type != Json(model_type)) {
    return InputError(path, "model_type is ", ShowJson(type), ", but this job's model.type is ",
                      model_type);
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
