// Patterns cover the whole name of a tensor or table, with `*`, `?` and `[...]` as in a shell.
#ifndef COMMON_TENSORS_NAME_PATTERN_H_
#define COMMON_TENSORS_NAME_PATTERN_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/tensors/parameters.h"

namespace shoal {

bool Matches(const std::string& pattern, const Parameter& tensor);
bool Matches(const std::string& pattern, const TableSpec& table);

// Returns an InvalidArgument that begins with `place` if the pattern matches no tensor or table.
absl::Status CheckPattern(const std::string& pattern, std::string_view place,
                          const ParameterList& parameters);

// Returns the indices of the tensors and tables that match any of `patterns`, or fails as
// CheckPattern does. Table t has the index tensors().size() + t.
absl::StatusOr<std::vector<size_t>> FindMatches(const std::vector<std::string>& patterns,
                                                std::string_view place,
                                                const ParameterList& parameters);

}  // namespace shoal

#endif  // COMMON_TENSORS_NAME_PATTERN_H_
