#include "worker/io/table/json_lines.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/json_objects.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

JsonObjects Open(const JsonSource& json) {
  return {json.path, json.text, json.first_line, RowReader::kMaxRowBytes};
}

std::vector<std::string> KeysOf(const Json& object) {
  std::vector<std::string> keys;
  keys.reserve(object.size());
  for (auto member = object.begin(); member != object.end(); ++member) keys.push_back(member.key());
  return keys;
}

absl::StatusOr<const Json*> FindMember(const JsonObjects& reader, const std::string& key) {
  const Json& object = reader.object();
  if (const auto exact = object.find(key); exact != object.end()) return &*exact;
  const std::vector<std::string> keys = KeysOf(object);
  const auto matches = [&key](const std::string& other) { return SameHeading(other, key); };
  if (std::ranges::count_if(keys, matches) == 1) {
    return &Member(object, *std::ranges::find_if(keys, matches));
  }
  return InputError(reader.place(), "there is no key ", Quoted(key), " among: ", Listed(keys),
                    "; every row needs the keys that data.text, data.label and data.id name");
}

bool HasKey(const Json& object, const std::string& key) {
  return object.contains(key) || std::ranges::any_of(KeysOf(object), [&key](const auto& other) {
           return SameHeading(other, key);
         });
}

// Whether `object` has an unusual key that begins as `key` does, or that holds a list.
bool HasSubstitute(const Json& object, std::string_view key,
                   const std::vector<std::string>& usual_keys) {
  return std::ranges::any_of(KeysOf(object), [&](const std::string& other) {
    const Json& value = Member(object, other);
    return std::ranges::count(usual_keys, other) == 0 &&
           (absl::StartsWithIgnoreCase(other, key.substr(0, 3)) ||
            (value.is_array() && !value.empty()));
  });
}

absl::StatusOr<std::string> CellOf(const JsonObjects& reader, const JsonColumn& column,
                                   const std::vector<std::string>& usual_keys) {
  if (column.kind == JsonCell::kList && !HasKey(reader.object(), column.key) &&
      !HasSubstitute(reader.object(), column.key, usual_keys)) {
    return "";
  }
  ASSIGN_OR_RETURN(const Json* const value, FindMember(reader, column.key));
  return CellText(*value, column, [&reader] { return reader.place(); });
}

}  // namespace

absl::StatusOr<std::string> CellText(const Json& value, const JsonColumn& column,
                                     absl::FunctionRef<std::string()> place) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return column.kind == JsonCell::kJson ? JsonText(text) : text;
  }
  if (column.kind == JsonCell::kJson) {
    if (value.is_number_float() && std::abs(value.get<double>()) > 0x1p53) {
      return InputError(place(), Quoted(column.key),
                        " has too many digits to be copied as a number; put it in quotes");
    }
    return value.dump(-1, ' ', /*ensure_ascii=*/true);
  }
  if (value.is_null()) return "";
  if (value.is_object() || (value.is_array() && column.kind != JsonCell::kList)) {
    return InputError(place(), Quoted(column.key), " must be a string or a number",
                      column.kind == JsonCell::kList ? ", or a list of them" : "", ", not ",
                      ShowJson(value));
  }
  // The library takes several times as long to print the usual label.
  return value.is_number_unsigned() ? absl::StrCat(value.get<uint64_t>()) : value.dump();
}

absl::StatusOr<Table> ReadFirstKeys(const JsonSource& json, const std::string& wanted) {
  JsonObjects reader = Open(json);
  ASSIGN_OR_RETURN(const bool found, reader.Next());
  if (!found) return InputError(json.path, "has no rows");
  if (reader.object().empty()) return InputError(reader.place(), "the object has no keys");
  Table table(json.path);
  RETURN_IF_ERROR(table.AddRow(reader.line(), KeysOf(reader.object())));
  while (!wanted.empty() && !HasKey(reader.object(), wanted)) {
    ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) return table;
  }
  table.Clear();
  RETURN_IF_ERROR(table.AddRow(reader.line(), KeysOf(reader.object())));
  return table;
}

absl::Status ReadJsonLines(const JsonSource& json, const std::vector<JsonColumn>& columns,
                           const std::vector<std::string>& usual_keys, Table& table) {
  std::vector<std::string> cells(columns.size());
  std::ranges::transform(columns, cells.begin(), &JsonColumn::key);
  RETURN_IF_ERROR(table.AddRow(json.first_line, cells));
  JsonObjects reader = Open(json);
  // An id is copied as the number that it is.
  if (std::ranges::count(columns, JsonCell::kJson, &JsonColumn::kind) == 0) reader.KeepSpellings();
  while (true) {
    ASSIGN_OR_RETURN(const bool found, reader.Next());
    if (!found) return absl::OkStatus();
    for (size_t column = 0; column < columns.size(); ++column) {
      ASSIGN_OR_RETURN(cells[column], CellOf(reader, columns[column], usual_keys));
    }
    RETURN_IF_ERROR(table.AddRow(reader.line(), cells));
  }
}

}  // namespace shoal
