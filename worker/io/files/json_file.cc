#include "worker/io/files/json_file.h"

#include "absl/strings/str_replace.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"

namespace shoal {
namespace {

// Returns the library's message without its code, position and echo of the input.
std::string Reason(std::string_view message) {
  if (const size_t dash = message.find(" - "); dash != std::string_view::npos) {
    message.remove_prefix(dash + 3);
  }
  return Printable(message.substr(0, message.find("; last read")));
}

// Faults that have no position are said to be at `place`.
absl::StatusOr<Json> Parse(std::string_view text, std::string_view path, int64_t first_line,
                           std::string_view place) {
  try {
    Json value = Json::parse(text);
    if (!IsTooDeep(value)) return value;
    return InputError(place, "is nested more than ", kMaxJsonDepth, " levels deep");
  } catch (const Json::parse_error& error) {
    return InputError(FileLine(path, first_line - 1 + LineAt(text, error.byte - 1)),
                      "is not valid JSON: ", Reason(error.what()));
  } catch (const Json::out_of_range&) {
    return InputError(place, "holds a number that is too large");
  }
}

// The library's own builder of values, except that it stores a float's spelling.
struct SpellingKeeper
    : nlohmann::detail::json_sax_dom_parser<Json,
                                            nlohmann::detail::contiguous_bytes_input_adapter> {
  using json_sax_dom_parser::json_sax_dom_parser;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the parser is a template.
  bool number_float(double /*value*/, std::string spelling) { return string(spelling); }
};

}  // namespace

Json ParseKeepingSpellings(std::string_view text) {
  Json value;
  SpellingKeeper keeper(value, /*allow_exceptions_=*/false);
  if (!Json::sax_parse(text, &keeper)) value = Json(Json::value_t::discarded);
  return value;
}

absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view place) {
  return Parse(text, place, 1, place);
}

absl::StatusOr<Json> ParseJsonAt(std::string_view text, std::string_view path, int64_t line) {
  return Parse(text, path, line, FileLine(path, line));
}

absl::StatusOr<Json> ReadJsonObject(const std::string& path) {
  ASSIGN_OR_RETURN(const TextFile file, ReadTextFile(path, kMaxJsonFileBytes));
  if (file.text.empty()) return InputError(path, "is empty");
  ASSIGN_OR_RETURN(Json value, ParseJson(file.text, path));
  if (!value.is_object()) return InputError(path, "must hold a JSON object, in { }");
  return value;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json* const kNull = new Json();
  const auto member = object.find(key);
  return member == object.end() ? *kNull : *member;
}

std::string ShowJson(const Json& value) {
  if (value.is_string()) return Quoted(value.get_ref<const std::string&>());
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= 80 ? text : text.substr(0, 80) + "...";
}

std::string JsonText(const Json& value) {
  return absl::StrReplaceAll(value.dump(-1, ' ', false, Json::error_handler_t::replace),
                             {{"\u0085", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

std::string JsonFileText(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace shoal
