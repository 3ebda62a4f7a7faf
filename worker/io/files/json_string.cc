#include "worker/io/files/json_string.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"

namespace shoal {

std::string JsonString(std::string_view text) {
  return absl::StrReplaceAll(
      nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
      {{"\xC2\x85", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

}  // namespace shoal
