#include "common/tensors/name_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

bool MatchesName(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// The names of the tensors, and then those of the tables.
std::vector<std::string> NamesOf(const ParameterList& parameters) {
  std::vector<std::string> names;
  for (const Parameter& tensor : parameters.tensors()) names.push_back(tensor.name);
  for (const TableSpec& table : parameters.tables()) names.push_back(table.name);
  return names;
}

}  // namespace

bool Matches(const std::string& pattern, const Parameter& tensor) {
  return MatchesName(pattern, tensor.name);
}

bool Matches(const std::string& pattern, const TableSpec& table) {
  return MatchesName(pattern, table.name);
}

absl::Status CheckPattern(const std::string& pattern, std::string_view place,
                          const ParameterList& parameters) {
  const std::vector<std::string> names = NamesOf(parameters);
  const auto matches = [&](const std::string& name) { return MatchesName(pattern, name); };
  if (std::ranges::any_of(names, matches)) return absl::OkStatus();
  std::string examples;
  if (!names.empty()) examples = absl::StrCat(", such as ", Quoted(names.front()));
  if (names.size() > 1) absl::StrAppend(&examples, " or ", Quoted(names.back()));
  return absl::InvalidArgumentError(absl::StrCat(place, ": ", Quoted(pattern), " matches no tensor",
                                                 parameters.tables().empty() ? "" : " or table",
                                                 "; a pattern covers a whole name", examples,
                                                 ", and * stands for any text"));
}

absl::StatusOr<std::vector<size_t>> FindMatches(const std::vector<std::string>& patterns,
                                                std::string_view place,
                                                const ParameterList& parameters) {
  const std::vector<std::string> names = NamesOf(parameters);
  std::vector<size_t> matches;
  for (const std::string& pattern : patterns) {
    RETURN_IF_ERROR(CheckPattern(pattern, place, parameters));
    for (size_t i = 0; i < names.size(); ++i) {
      if (MatchesName(pattern, names[i])) matches.push_back(i);
    }
  }
  return matches;
}

}  // namespace shoal
