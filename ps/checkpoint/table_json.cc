#include "ps/checkpoint/table_json.h"

#include <algorithm>
#include <optional>
#include <stdexcept>

namespace shoal::ps {
namespace {

nlohmann::ordered_json NumberOrNull(std::optional<int64_t> number) {
  return number ? nlohmann::ordered_json(*number) : nullptr;
}

std::optional<int64_t> OptionalNumber(const nlohmann::json& json) {
  return json.is_null() ? std::nullopt : std::optional(WholeNumber(json));
}

}  // namespace

nlohmann::ordered_json TableJson(const TableSpec& table) {
  return {{"name", table.name},
          {"aliases", table.aliases},
          {"rows", NumberOrNull(table.rows)},
          {"width", table.width},
          {"init_std", table.init_std},
          {"padding_id", NumberOrNull(table.padding_id)},
          {"min_count", table.min_count},
          {"expire_after_steps", table.expire_after_steps},
          {"frozen", table.frozen}};
}

TableSpec TableFromJson(const nlohmann::json& json) {
  const int64_t width = std::clamp<int64_t>(WholeNumber(json.at("width")), 0, INT32_MAX);
  return {.name = json.at("name"),
          .aliases = json.at("aliases"),
          .rows = OptionalNumber(json.at("rows")),
          .width = static_cast<int>(width),
          .init_std = json.at("init_std"),
          .padding_id = OptionalNumber(json.at("padding_id")),
          .min_count = WholeNumber(json.at("min_count")),
          .expire_after_steps = WholeNumber(json.at("expire_after_steps")),
          .frozen = json.at("frozen")};
}

int64_t WholeNumber(const nlohmann::json& json) {
  if (!json.is_number_integer() ||
      (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    throw std::invalid_argument("expected a whole number");
  }
  return json.get<int64_t>();
}

}  // namespace shoal::ps
