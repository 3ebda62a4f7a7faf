// How each kind of config value is read from YAML, checked, and written back.
#ifndef COMMON_CONFIG_FILE_VALUES_H_
#define COMMON_CONFIG_FILE_VALUES_H_

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"

namespace shoal::config_value {

template <typename T>
struct Kind {
  // An error says what was expected and what was found; the caller adds the key and its place.
  std::function<absl::StatusOr<T>(const YAML::Node&)> read;
  // One line of YAML that `read` turns back into the value; empty for an unset one.
  std::function<std::string(const T&)> write;
  // On the command line the value is taken as typed, not as YAML: a path may hold `#` or `: `.
  bool verbatim = false;
};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// "expected WHAT, not " and a description of `node`.
absl::Status Expected(std::string_view what, const YAML::Node& node);

// Fails if `node` is a mapping that has a key twice.
absl::Status CheckKeysDiffer(const YAML::Node& node);

// Refuses a name that a user chose if it is too long: YAML cannot read a key of over 1,024
// characters back.
absl::Status CheckNameFits(const std::string& name);

// The items of a list, or the value itself if it is not a list.
std::vector<YAML::Node> Items(const YAML::Node& node);

// Whether `node` is the word `auto`.
bool IsAuto(const YAML::Node& node);

// Adds `auto` to the choices that `refusal` lists, if it lists any.
absl::Status WithAutoAmongChoices(const absl::Status& refusal);

Kind<bool> Flag();
Kind<int64_t> Integer(int64_t min, int64_t max);

enum class Ends { kClosed, kAboveMin, kBelowMax };
Kind<double> Number(double min, double max, Ends ends = Ends::kClosed);

Kind<std::string> Text();
// A path, which is made absolute from the working directory or, after `~`, the home folder.
Kind<std::string> Path();
// A Path, unless `is_name` says that the text names something else.
Kind<std::string> PathOrName(std::function<bool(const std::string&)> is_name);
// Any YAML value, kept as JSON text.
Kind<std::string> Json();

// One of `values`, which is known by the name at the same position in `names`, in any case.
template <typename T>
Kind<T> Named(const std::vector<std::string>& names, const std::vector<T>& values) {
  return {[=](const YAML::Node& node) -> absl::StatusOr<T> {
            for (size_t i = 0; i < names.size(); ++i) {
              if (absl::EqualsIgnoreCase(names[i], node.Scalar())) return values[i];
            }
            return Expected((names.size() > 1 ? "one of " : "") + absl::StrJoin(names, ", "), node);
          },
          [=](const T& value) -> std::string {
            const auto found = std::ranges::find(values, value);
            return found == values.end() ? "" : names[found - values.begin()];
          }};
}

// An enum, whose values from 0 have `names`.
template <typename Enum>
Kind<Enum> Choice(const std::vector<std::string>& names) {
  std::vector<Enum> values(names.size());
  for (size_t i = 0; i < names.size(); ++i) values[i] = static_cast<Enum>(i);
  return Named(names, values);
}

// A value of `kind`, which `auto` leaves unset.
template <typename T>
Kind<std::optional<T>> Optional(const Kind<T>& kind) {
  return {[kind](const YAML::Node& node) -> absl::StatusOr<std::optional<T>> {
            if (IsAuto(node)) return std::optional<T>();
            absl::StatusOr<T> value = kind.read(node);
            if (!value.ok()) return WithAutoAmongChoices(value.status());
            return std::optional<T>(*std::move(value));
          },
          [kind](const std::optional<T>& value) { return value ? kind.write(*value) : ""; }};
}

// A single value counts as a list of one.
template <typename T>
Kind<std::vector<T>> List(const Kind<T>& kind) {
  return {[kind](const YAML::Node& node) -> absl::StatusOr<std::vector<T>> {
            std::vector<T> values;
            for (const YAML::Node& item : Items(node)) {
              ASSIGN_OR_RETURN(T value, kind.read(item));
              values.push_back(std::move(value));
            }
            return values;
          },
          [kind](const std::vector<T>& values) {
            std::vector<std::string> texts;
            texts.reserve(values.size());
            for (const T& value : values) texts.push_back(kind.write(value));
            return "[" + absl::StrJoin(texts, ", ") + "]";
          }};
}

}  // namespace shoal::config_value

#endif  // COMMON_CONFIG_FILE_VALUES_H_
