// The names that tables take in an export.
#ifndef COMMON_TENSORS_TABLE_NAMES_H_
#define COMMON_TENSORS_TABLE_NAMES_H_

#include <optional>
#include <string>
#include <string_view>

#include "common/tensors/parameters.h"

namespace shoal {

// The name of the ids that go with the rows `name` of a table of any ids: "items.ids" for
// "items.weight", "ids" for "weight", and else `name` followed by ".ids".
std::string NameOfIds(std::string_view name);

// Returns a name that one of the tables takes, for its rows or its ids, and that is taken twice.
std::optional<std::string> RepeatedTableName(const ParameterList& parameters);

}  // namespace shoal

#endif  // COMMON_TENSORS_TABLE_NAMES_H_
