#include "common/config/file/values.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace shoal::config_value {
namespace {

// Whether `text` is like 65,536.
bool HasThousandsCommas(std::string_view text) {
  const std::vector<std::string_view> groups = absl::StrSplit(text, ',');
  return groups.size() > 1 && !groups[0].empty() && groups[0].size() <= 3 && text[0] != '0' &&
         text.find_first_not_of("0123456789,") == std::string_view::npos &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3; });
}

// A comma that cannot be one between thousands is a decimal comma.
std::optional<double> FiniteNumber(const YAML::Node& node) {
  double value;
  if (!node.IsScalar() || HasThousandsCommas(node.Scalar()) ||
      !absl::SimpleAtod(absl::StrReplaceAll(node.Scalar(), {{"_", ""}, {",", "."}}), &value) ||
      !std::isfinite(value)) {
    return std::nullopt;
  }
  return value;
}

// The shortest text that reads back exactly. It has a point before any exponent, without which
// YAML 1.1 readers see a string.
std::string NumberText(double value) {
  std::array<char, 32> buffer;
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

// Quotes `text` in a way that is valid as both JSON and YAML.
std::string InQuotes(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char c : text) {
    if (c < 0x20 || c == 0x7F) {
      absl::StrAppendFormat(&result, "\\u%04x", c);
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<char>(c);
  }
  return result + '"';
}

absl::StatusOr<std::string> AbsolutePath(std::string text) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && (text == "~" || text.starts_with("~/"))) text.replace(0, 1, home);
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(text, error);
  if (error) return absl::InvalidArgumentError("cannot resolve the path: " + error.message());
  // `..` stays, since it may follow a symbolic link.
  std::filesystem::path path;
  for (const std::filesystem::path& part : absolute) {
    if (!part.empty() && part != ".") path /= part;
  }
  return path.string();
}

// `budget` bounds the values visited, because YAML aliases can nest deeply.
absl::StatusOr<std::string> JsonText(const YAML::Node& node, int& budget) {
  if (--budget < 0) return absl::InvalidArgumentError("holds more than 1,000 values");
  if (node.IsNull()) return "null";
  if (node.IsScalar()) {
    if (node.Tag() == "!") return InQuotes(node.Scalar());  // The scalar was in quotes.
    if (bool flag; YAML::convert<bool>::decode(node, flag)) return flag ? "true" : "false";
    if (int64_t whole; absl::SimpleAtoi(node.Scalar(), &whole)) return absl::StrCat(whole);
    const std::optional<double> number = FiniteNumber(node);
    return number ? NumberText(*number) : InQuotes(node.Scalar());
  }
  RETURN_IF_ERROR(CheckKeysDiffer(node));
  std::vector<std::string> items;
  for (const auto& item : node) {
    if (node.IsMap()) RETURN_IF_ERROR(CheckNameFits(item.first.Scalar()));
    ASSIGN_OR_RETURN(const std::string value,
                     JsonText(node.IsMap() ? item.second : YAML::Node(item), budget));
    items.push_back(node.IsMap() ? InQuotes(item.first.Scalar()) + ": " + value : value);
  }
  const std::string joined = absl::StrJoin(items, ", ");
  return node.IsMap() ? "{" + joined + "}" : "[" + joined + "]";
}

}  // namespace

absl::Status Expected(std::string_view what, const YAML::Node& node) {
  const std::string found = node.IsScalar()     ? Quoted(node.Scalar())
                            : node.IsSequence() ? "a list"
                            : node.IsMap()      ? "a mapping"
                                                : "an empty value";
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", not ", found));
}

absl::Status CheckNameFits(const std::string& name) {
  if (InQuotes(name).size() <= 1000) return absl::OkStatus();
  return absl::InvalidArgumentError("has a name of more than 1,000 bytes, as YAML writes it");
}

absl::Status CheckKeysDiffer(const YAML::Node& node) {
  if (!node.IsMap()) return absl::OkStatus();
  std::set<std::string> keys;
  for (const auto& entry : node) {
    if (keys.insert(entry.first.Scalar()).second) continue;
    return absl::InvalidArgumentError(absl::StrCat(Quoted(entry.first.Scalar()), " is set twice"));
  }
  return absl::OkStatus();
}

std::vector<YAML::Node> Items(const YAML::Node& node) {
  if (!node.IsSequence()) return {node};
  return {node.begin(), node.end()};
}

bool IsAuto(const YAML::Node& node) { return absl::EqualsIgnoreCase(node.Scalar(), "auto"); }

absl::Status WithAutoAmongChoices(const absl::Status& refusal) {
  constexpr std::string_view kStart = "expected one of ";
  if (!refusal.message().starts_with(kStart)) return refusal;
  return Invalid(kStart, "auto, ", refusal.message().substr(kStart.size()));
}

Kind<bool> Flag() {
  return {[](const YAML::Node& node) -> absl::StatusOr<bool> {
            if (bool value; YAML::convert<bool>::decode(node, value)) return value;
            return Expected("true or false", node);
          },
          [](const bool& value) { return value ? "true" : "false"; }};
}

Kind<int64_t> Integer(int64_t min, int64_t max) {
  return {[=](const YAML::Node& node) -> absl::StatusOr<int64_t> {
            int64_t value = 0;
            std::string digits = node.Scalar();
            if (digits.ends_with(".000") && digits.size() <= 7 && digits[0] != '0') {
              return Expected("a whole number without a point that may mark decimals or thousands",
                              node);
            }
            if (HasThousandsCommas(digits)) std::erase(digits, ',');
            bool whole = absl::SimpleAtoi(digits, &value);
            // 1e5 and 100_000 are whole too, as far as a double counts exactly.
            if (const auto number = FiniteNumber(node); !whole && number) {
              whole = *number == std::trunc(*number) && std::abs(*number) < 0x1p53;
              if (whole) value = static_cast<int64_t>(*number);
            }
            if (whole && min <= value && value <= max) return value;
            return Expected(absl::StrCat("a whole number from ", min, " to ", max), node);
          },
          [](const int64_t& value) { return absl::StrCat(value); }};
}

Kind<double> Number(double min, double max, Ends ends) {
  return {[=](const YAML::Node& node) -> absl::StatusOr<double> {
            if (HasThousandsCommas(node.Scalar())) {
              return Expected("a number without a comma that may mark decimals or thousands", node);
            }
            const std::optional<double> value = FiniteNumber(node);
            if (value && (ends == Ends::kAboveMin ? *value > min : *value >= min) &&
                (ends == Ends::kBelowMax ? *value < max : *value <= max)) {
              return *value;
            }
            return Expected(
                absl::StrCat("a number ", ends == Ends::kAboveMin ? "above " : "of at least ", min,
                             ends == Ends::kBelowMax ? " and below " : " and at most ",
                             absl::StrFormat("%.10g", max)),
                node);
          },
          NumberText};
}

Kind<std::string> Text() {
  return {[](const YAML::Node& node) -> absl::StatusOr<std::string> {
            if (node.IsScalar() && !node.Scalar().empty()) return node.Scalar();
            return Expected("some text", node);
          },
          [](const std::string& value) { return value.empty() ? "" : InQuotes(value); }, true};
}

Kind<std::string> Path() {
  return PathOrName([](const std::string&) { return false; });
}

Kind<std::string> PathOrName(std::function<bool(const std::string&)> is_name) {
  Kind<std::string> kind = Text();
  kind.read = [is_name =
                   std::move(is_name)](const YAML::Node& node) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(std::string text, Text().read(node));
    if (is_name(text)) return text;
    return AbsolutePath(std::move(text));
  };
  return kind;
}

Kind<std::string> Json() {
  return {[](const YAML::Node& node) {
            int budget = 1000;
            return JsonText(node, budget);
          },
          [](const std::string& value) { return value; }};
}

}  // namespace shoal::config_value
