#include "worker/io/files/json_records.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_objects.h"

namespace shoal {

bool StartsLikeRecords(std::string_view text) {
  const auto take = [&text](std::string_view start) {
    text = absl::StripLeadingAsciiWhitespace(text);
    return absl::ConsumePrefix(&text, start);
  };
  text = SkipJsonFiller(text);
  if (take("[")) text = SkipJsonFiller(text);
  if (!take("{") || !take("\"")) return false;
  const size_t name_end = text.find_first_of("\"\n");
  if (name_end == std::string_view::npos) return false;
  text.remove_prefix(name_end);
  return take("\"") && take(":");
}

absl::Status ForEachRecord(std::string_view text, const std::string& path,
                           absl::FunctionRef<absl::Status(const Record&)> visit,
                           bool keep_spellings) {
  JsonObjects objects(path, text, 1, kMaxJsonValueBytes);
  if (keep_spellings) objects.KeepSpellings();
  while (true) {
    ASSIGN_OR_RETURN(const bool found, objects.Next());
    if (!found) return absl::OkStatus();
    RETURN_IF_ERROR(visit({objects.object(), objects.place()}));
  }
}

absl::StatusOr<const Json*> FindField(const Record& record, const std::vector<std::string>& names,
                                      std::string_view key) {
  for (const std::string& name : names) {
    if (const Json& value = Member(record.fields, name); !value.is_null()) return &value;
  }
  for (const std::string& name : names) {
    if (record.fields.contains(name)) {
      return InputError(record.place, Quoted(name), " is null; fill it in, or remove the row");
    }
  }
  std::vector<std::string> present;
  for (const auto& field : record.fields.items()) {
    if (!field.value().is_null()) present.push_back(field.key());
  }
  const auto quote = [](std::string* list, const std::string& name) { *list += Quoted(name); };
  return InputError(record.place, "has no field ", absl::StrJoin(names, " or ", quote), " (see ",
                    key, "); it has ", present.empty() ? "none" : Listed(present));
}

std::vector<std::string> LabelFields(const DataConfig& data, std::vector<std::string> usual) {
  if (data.label != DataConfig().label && !data.label.empty()) return data.label;
  usual.push_back(DataConfig().label.front());
  return usual;
}

absl::StatusOr<std::string> IdOf(const Config& config, const Record& record) {
  if (config.purpose != Purpose::kPredict) return "";
  const std::string name = config.data.id.empty() ? "id" : config.data.id;
  if (record.fields.contains(name)) return JsonText(Member(record.fields, name));
  if (config.data.id.empty()) return "";
  return FindField(record, {name}, "data.id").status();
}

std::string OpenPrediction(std::string_view id) {
  return id.empty() ? "{" : absl::StrCat("{\"id\":", id, ",");
}

}  // namespace shoal
