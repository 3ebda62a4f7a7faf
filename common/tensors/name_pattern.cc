#include "common/tensors/name_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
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

}  // namespace shoal
