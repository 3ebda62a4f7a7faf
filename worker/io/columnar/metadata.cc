#include "worker/io/columnar/metadata.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

// Versions of `datasets` spell a list of X as [X], or as an object whose "feature" is X.
const Json* InnermostFeature(const Json* feature) {
  if (feature->is_array() && feature->size() == 1) return InnermostFeature(&feature->front());
  const Json& inner = Member(*feature, "feature");
  return inner.is_null() ? feature : InnermostFeature(&inner);
}

}  // namespace

absl::Status AddClassNames(const std::string& path, std::string_view metadata,
                           std::vector<Column>& columns) {
  if (metadata.empty()) return absl::OkStatus();
  const absl::StatusOr<Json> parsed = ParseJson(metadata, path);
  if (!parsed.ok()) return InputError(path, "its metadata from the datasets library is damaged");
  const Json& features = Member(Member(*parsed, "info"), "features");
  for (Column& column : columns) {
    const Json& feature = *InnermostFeature(&Member(features, column.name));
    const Json& names = Member(feature, "names");
    // pyarrow keeps the metadata when a program replaces the numbers by something else.
    if (Member(feature, "_type") != "ClassLabel" || !names.is_array() ||
        column.kind != ColumnKind::kInteger) {
      continue;
    }
    for (const Json& name : names) {
      column.class_names.push_back(name.is_string() ? name.get<std::string>() : JsonText(name));
    }
  }
  return absl::OkStatus();
}

void MarkIndex(std::string_view metadata, std::vector<Column>& columns) {
  const Json pandas = ParseJson(metadata, "pandas").value_or(Json());
  const Json& index = Member(pandas, "index_columns");
  for (Column& column : columns) {
    // `datasets` keeps such a column of a data frame, but not the metadata.
    column.is_index = column.name.starts_with("__index_level_") ||
                      std::find(index.begin(), index.end(), Json(column.name)) != index.end();
  }
}

absl::Status NameClasses(const std::vector<std::string>& class_names, Json& cell) {
  if (cell.is_array()) {
    for (Json& item : cell) RETURN_IF_ERROR(NameClasses(class_names, item));
  } else if (cell.is_number_integer()) {
    const auto number = cell.get<int64_t>();
    if (number < -1 || number >= std::ssize(class_names)) {
      return absl::InvalidArgumentError(
          absl::StrCat("holds ", JsonText(cell), ", but the file names only the classes 0 to ",
                       class_names.size() - 1, ": ", Listed(class_names)));
    }
    cell = number == -1 ? Json() : Json(class_names[number]);
  }
  return absl::OkStatus();
}

}  // namespace shoal
