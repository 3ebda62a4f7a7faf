#include "worker/io/labels/class_file.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/spelling.h"

namespace shoal {
namespace {

using ListedClasses = std::vector<ListedClass>;

constexpr int64_t kMaxFileBytes = 8 << 20;
constexpr std::string_view kAdvice =
    "; the file of data.labels has one name on each line, or a JSON list of names";

// Names such as [PAD] start with a bracket too.
bool LooksLikeJson(std::string_view text) {
  if (!text.starts_with('[') && !text.starts_with('{')) return false;
  const size_t next = text.find_first_not_of(" \t", 1);
  return (next != std::string_view::npos && absl::StrContains("\n\"'", text[next])) ||
         Json::accept(text);
}

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : ShowJson(value);
}

// The classes of an object such as transformers' id2label or label2id.
absl::StatusOr<ListedClasses> FromObject(const Json& object, const std::string& path) {
  const bool maps_to_numbers = std::all_of(
      object.begin(), object.end(), [](const Json& value) { return value.is_number_integer(); });
  std::map<int64_t, std::string> names;
  for (const auto& [key, value] : object.items()) {
    const std::optional<int64_t> number = WholeNumber(maps_to_numbers ? TextOf(value) : key);
    if (!number || (!maps_to_numbers && !value.is_string()) ||
        !names.emplace(*number, maps_to_numbers ? key : TextOf(value)).second) {
      return InputError(path, Quoted(key), " does not pair a name with a number of its own",
                        kAdvice);
    }
  }
  ListedClasses classes;
  const int64_t first = names.contains(0) ? 0 : 1;
  for (const auto& [number, name] : names) {
    if (const int64_t expected = first + std::ssize(classes); number != expected) {
      return InputError(path, "no class has the number ", expected, kAdvice);
    }
    classes.push_back({name, path});
  }
  return classes;
}

absl::StatusOr<ListedClasses> FromJson(std::string_view text, const std::string& path) {
  if (const absl::Status syntax = ParseJson(text, path).status(); !syntax.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(syntax.message(), kAdvice));
  }
  const Json root = ParseKeepingSpellings(text);
  if (root.is_object()) {
    return FromObject(root.contains("id2label") ? Member(root, "id2label") : root, path);
  }
  ListedClasses classes;
  for (const Json& item : root) {
    if (item.is_structured() || item.is_null()) {
      return InputError(path, ShowJson(item), " is not a name", kAdvice);
    }
    classes.push_back({TextOf(item), path});
  }
  return classes;
}

// As a class, a heading would move every other class to the next number.
bool IsHeading(std::string_view line) {
  constexpr std::array kHeadings = {"label",      "labels",     "labels:",  "class",     "classes",
                                    "class_name", "label_name", "classes:", "categories"};
  const auto is = [line](const char* heading) { return absl::EqualsIgnoreCase(line, heading); };
  return line.starts_with("# ") || line.starts_with("```") || std::ranges::any_of(kHeadings, is);
}

// Whether the line is an item of a list in YAML or code, or a row of CSV with the class's number.
bool HasMarkup(const ListedClass& line) {
  const std::string_view name = line.name;
  const size_t comma = name.find_first_of(",;");
  const bool numbered =
      comma != std::string_view::npos && WholeNumber(name.substr(0, comma)).has_value() !=
                                             WholeNumber(name.substr(comma + 1)).has_value();
  return numbered || name.starts_with("- ") || name.starts_with('"') || name.ends_with(',');
}

absl::StatusOr<ListedClasses> FromLines(std::string_view text, const std::string& path) {
  ListedClasses classes;
  for (int64_t number = 0; const std::string_view line : SplitLines(text)) {
    const std::string place = FileLine(path, ++number);
    const std::string_view name = Trimmed(line);
    if (name.find_first_of("\t\r") != std::string_view::npos) {
      return InputError(place, Quoted(name), " is more than a name", kAdvice);
    }
    if (classes.empty() && IsHeading(name)) {
      return InputError(place, Quoted(name), " looks like a heading", kAdvice);
    }
    if (!name.empty()) classes.push_back({std::string(name), place});
  }
  // The first line may be a heading, and the last may lack its comma.
  const int64_t marked = std::ranges::count_if(classes, HasMarkup);
  if (marked >= std::max<int64_t>(2, std::ssize(classes) - 1)) {
    const ListedClass& first = *std::ranges::find_if(classes, HasMarkup);
    return InputError(first.place, Quoted(first.name), " is more than a name", kAdvice);
  }
  return classes;
}

}  // namespace

absl::StatusOr<ListedClasses> ReadClassFile(const std::string& path) {
  ASSIGN_OR_RETURN(const TextFile file, ReadTextFile(path, kMaxFileBytes));
  return LooksLikeJson(absl::StripLeadingAsciiWhitespace(file.text)) ? FromJson(file.text, path)
                                                                     : FromLines(file.text, path);
}

}  // namespace shoal
