#include "worker/io/labels/label_list.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/utf8.h"

namespace shoal {
namespace {

using Labels = std::vector<std::string>;

std::optional<Labels> FromJson(std::string_view cell) {
  const Json array = ParseKeepingSpellings(cell);
  if (!array.is_array()) return std::nullopt;
  Labels labels;
  labels.reserve(array.size());
  for (const Json& item : array) {
    if (item.is_structured() || item.is_null()) return std::nullopt;
    labels.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return labels;
}

// Splits items such as `'a', "b's"`, `'a' 'b'`, `1 2` or `a b, c`.
std::optional<Labels> FromPython(std::string_view items) {
  if (items.find_first_of("[]{}") != std::string_view::npos) return std::nullopt;
  const bool bare_numbers = items.find_first_not_of("0123456789. \n") == std::string_view::npos;
  Labels labels;
  while (true) {
    items.remove_prefix(std::min(items.find_first_not_of(", \n"), items.size()));
    if (items.empty()) return labels;
    const bool quoted = items.front() == '\'' || items.front() == '"';
    const size_t end =
        quoted ? items.find(items.front(), 1) : items.find_first_of(bare_numbers ? " \n" : ",");
    if (quoted && end == std::string_view::npos) return std::nullopt;
    if (quoted && items.substr(end + 1).starts_with(':')) return std::nullopt;
    labels.emplace_back(items.substr(0, end).substr(quoted ? 1 : 0));
    items.remove_prefix(end == std::string_view::npos ? items.size() : end + 1);
  }
}

// Recognises Python's tuples and sets, and PostgreSQL's arrays. "(other)" is a label.
bool IsTupleOrSet(std::string_view cell) {
  if (cell.starts_with('{')) return cell.ends_with('}');
  if (!cell.starts_with('(') || cell.find(')') != cell.size() - 1) return false;
  return cell == "()" || absl::StrContains(cell, ',');
}

}  // namespace

Labels SplitLabelList(std::string_view cell, std::string_view separator) {
  std::optional<Labels> listed;
  if (cell.starts_with('[') && cell.ends_with(']')) {
    listed = FromJson(cell);
    if (!listed) listed = FromPython(cell.substr(1, cell.size() - 2));
  }
  if (cell == "set()") return {};
  if (IsTupleOrSet(cell)) listed = FromPython(cell.substr(1, cell.size() - 2));
  if (!listed) {
    Labels split = absl::StrSplit(cell, separator);
    listed = std::move(split);
  }
  Labels labels = *std::move(listed);
  for (std::string& label : labels) label = std::string(Trimmed(label));
  std::erase(labels, "");
  return labels;
}

}  // namespace shoal
