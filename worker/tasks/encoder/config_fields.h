#ifndef WORKER_TASKS_ENCODER_CONFIG_FIELDS_H_
#define WORKER_TASKS_ENCODER_CONFIG_FIELDS_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/encoder/encoder_family.h"

namespace shoal {

// The fields of an encoder's config.json, each with the place that set it. They are kept under the
// family's own names, but a method's `key` may also be BERT's name.
class ConfigFields {
 public:
  // The family's defaults override `bert_defaults`. `family` must outlive this.
  ConfigFields(const EncoderFamily& family, const Json& bert_defaults);

  const EncoderFamily& family() const { return family_; }
  const Json& values() const { return values_; }
  // Returns null for a field that the family lacks.
  const Json& operator[](std::string_view key) const;
  bool Has(std::string_view key) const { return values_.contains(family_.FieldName(key)); }
  bool WasSet(std::string_view key) const { return places_.contains(family_.FieldName(key)); }

  // Sets a field that the family has, and ignores any other.
  void Set(std::string_view key, const Json& value, const std::string& place);
  // Sets a field that needs no place, or adds one that only the export has.
  void Keep(std::string_view key, const Json& value) { values_[family_.FieldName(key)] = value; }

  // These read a field that the family has, and give its value the type that transformers needs.
  absl::StatusOr<int> WholeNumber(std::string_view key, int min, int max);
  absl::StatusOr<float> Fraction(std::string_view key);  // From 0 to below 1.

  // An error that begins with the field's place and value.
  template <typename... Parts>
  absl::Status Error(std::string_view key, const Parts&... parts) const {
    const std::string name = family_.FieldName(key);
    return InputError(WasSet(key) ? places_.at(name) : "model.config." + name,
                      ShowJson((*this)[key]), " ", parts...);
  }

 private:
  // Returns NaN if the field holds no number.
  double Number(std::string_view key) const;

  const EncoderFamily& family_;
  Json values_;
  std::map<std::string, std::string> places_;
};

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_CONFIG_FIELDS_H_
