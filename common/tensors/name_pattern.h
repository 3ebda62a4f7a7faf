// Patterns cover a whole tensor name, with `*`, `?` and `[...]` as in a shell.
#ifndef COMMON_TENSORS_NAME_PATTERN_H_
#define COMMON_TENSORS_NAME_PATTERN_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/tensors/parameters.h"

namespace shoal {

bool Matches(const std::string& pattern, const Parameter& tensor);

// InvalidArgument that begins with `place`, if the pattern matches no tensor.
absl::Status CheckPattern(const std::string& pattern, std::string_view place,
                          const ParameterList& parameters);

}  // namespace shoal

#endif  // COMMON_TENSORS_NAME_PATTERN_H_
