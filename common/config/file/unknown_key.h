#ifndef COMMON_CONFIG_FILE_UNKNOWN_KEY_H_
#define COMMON_CONFIG_FILE_UNKNOWN_KEY_H_

#include <string>
#include <string_view>

namespace shoal {

// The message for `name`, which is no key. It names the key that was probably meant, or for a
// mapping the section, but only if one is close: a wrong suggestion misleads more than none.
std::string DescribeUnknownKey(std::string_view name, bool is_mapping);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_UNKNOWN_KEY_H_
