#include "common/base/json_depth.h"

#include <algorithm>

namespace shoal {
namespace {

bool DeeperThan(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return false;
  return depth == 0 || std::any_of(value.begin(), value.end(), [depth](const nlohmann::json& item) {
           return DeeperThan(item, depth - 1);
         });
}

}  // namespace

bool IsTooDeep(const nlohmann::json& value) { return DeeperThan(value, kMaxJsonDepth); }

nlohmann::ordered_json ParseOrderedJson(std::string_view text) {
  if (IsTooDeep(nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false))) {
    return nlohmann::ordered_json::value_t::discarded;
  }
  return nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
}

}  // namespace shoal
