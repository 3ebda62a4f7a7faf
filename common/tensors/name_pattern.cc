#include "common/tensors/name_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {

bool Matches(const std::string& pattern, const Parameter& tensor) {
  return fnmatch(pattern.c_str(), tensor.name.c_str(), 0) == 0;
}

absl::Status CheckPattern(const std::string& pattern, std::string_view place,
                          const ParameterList& parameters) {
  const std::vector<Parameter>& tensors = parameters.tensors();
  if (std::ranges::any_of(tensors, [&](const Parameter& t) { return Matches(pattern, t); })) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      place, ": ", Quoted(pattern), " matches no tensor; a pattern covers a whole name, such as ",
      Quoted(tensors.front().name), " or ", Quoted(tensors.back().name),
      ", and * stands for any text"));
}

absl::StatusOr<std::vector<size_t>> FindMatches(const std::vector<std::string>& patterns,
                                                std::string_view place,
                                                const ParameterList& parameters) {
  std::vector<size_t> matches;
  for (const std::string& pattern : patterns) {
    RETURN_IF_ERROR(CheckPattern(pattern, place, parameters));
    for (size_t i = 0; i < parameters.tensors().size(); ++i) {
      if (Matches(pattern, parameters.tensors()[i])) matches.push_back(i);
    }
  }
  return matches;
}

}  // namespace shoal
