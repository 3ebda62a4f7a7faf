#ifndef COMMON_CONFIG_FILE_TYPING_MISTAKES_H_
#define COMMON_CONFIG_FILE_TYPING_MISTAKES_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace shoal {

// Says why a scalar, though it is valid YAML, is not what its author meant; empty if nothing shows
// that. `tag` is as yaml-cpp gives it, and `lines` begin with the one on which the scalar begins.
std::string TypingMistake(std::string_view tag, std::string_view value,
                          absl::Span<const std::string_view> lines);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_TYPING_MISTAKES_H_
