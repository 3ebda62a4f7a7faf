// nlohmann::json parses any depth, but copies, compares and prints by recursion, and an ordered
// object copies its members as it grows. So text from outside is held to a depth.
#ifndef COMMON_BASE_JSON_DEPTH_H_
#define COMMON_BASE_JSON_DEPTH_H_

#include <nlohmann/json.hpp>
#include <string_view>

namespace shoal {

inline constexpr int kMaxJsonDepth = 64;

bool IsTooDeep(const nlohmann::json& value);

// Returns a discarded value if `text` is not JSON, or is too deep.
nlohmann::ordered_json ParseOrderedJson(std::string_view text);

}  // namespace shoal

#endif  // COMMON_BASE_JSON_DEPTH_H_
