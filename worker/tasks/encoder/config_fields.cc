#include "worker/tasks/encoder/config_fields.h"

#include <cmath>

#include "absl/strings/numbers.h"

namespace shoal {

ConfigFields::ConfigFields(const EncoderFamily& family, const Json& bert_defaults)
    : family_(family) {
  for (const auto& [key, value] : bert_defaults.items()) {
    if (!family.FieldName(key).empty()) Keep(key, value);
  }
  values_.update(family.defaults);
}

const Json& ConfigFields::operator[](std::string_view key) const {
  return Member(values_, family_.FieldName(key));
}

void ConfigFields::Set(std::string_view key, const Json& value, const std::string& place) {
  if (!Has(key)) return;
  places_[family_.FieldName(key)] = place;
  // YAML 1.1 writers, and people, quote numbers such as 1e-12.
  double number = 0;
  const bool is_quoted_number = value.is_string() &&
                                absl::SimpleAtod(value.get<std::string>(), &number) &&
                                std::isfinite(number);
  Keep(key, is_quoted_number ? Json(number) : value);
}

absl::StatusOr<int> ConfigFields::WholeNumber(std::string_view key, int min, int max) {
  const double value = Number(key);
  if (!(value >= min && value <= max) || value != std::floor(value)) {
    return Error(key, "must be a whole number from ", min, " to ", max);
  }
  Keep(key, static_cast<int>(value));
  return static_cast<int>(value);
}

absl::StatusOr<float> ConfigFields::Fraction(std::string_view key) {
  const double value = Number(key);
  if (!(value >= 0 && value <= 1) || static_cast<float>(value) == 1) {
    return Error(key, "must be a number from 0 to below 1");
  }
  Keep(key, value);
  return static_cast<float>(value);
}

double ConfigFields::Number(std::string_view key) const {
  const Json& value = (*this)[key];
  return value.is_number() ? value.get<double>() : NAN;
}

}  // namespace shoal
