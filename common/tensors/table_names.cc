#include "common/tensors/table_names.h"

#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace shoal {

std::string NameOfIds(std::string_view name) {
  return name == "weight" ? "ids" : absl::StrCat(absl::StripSuffix(name, ".weight"), ".ids");
}

std::optional<std::string> RepeatedTableName(const ParameterList& parameters) {
  if (parameters.tables().empty()) return std::nullopt;
  std::set<std::string> taken;
  for (const Parameter& tensor : parameters.tensors()) {
    taken.insert(tensor.name);
    taken.insert(tensor.aliases.begin(), tensor.aliases.end());
  }
  for (const TableSpec& table : parameters.tables()) {
    std::vector<std::string> names = table.aliases;
    names.push_back(table.name);
    for (const std::string& name : names) {
      if (!taken.insert(name).second) return name;
      if (!table.rows && !taken.insert(NameOfIds(name)).second) return NameOfIds(name);
    }
  }
  return std::nullopt;
}

}  // namespace shoal
