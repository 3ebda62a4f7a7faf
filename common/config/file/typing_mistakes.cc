#include "common/config/file/typing_mistakes.h"

#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace shoal {
namespace {

constexpr std::string_view kPlainTag = "?";
constexpr std::string_view kQuotedTag = "!";
constexpr std::string_view kStandardTags = "tag:yaml.org,2002:";
constexpr size_t kMaxLinesOfValue = 100;

// Whether `line` is like `- name`, `seed:3` or `seed = 3`.
bool LooksLikeEntry(std::string_view line) {
  const size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_. ");
  return line.starts_with("- ") ||
         (end != std::string_view::npos && (line[end] == ':' || line[end] == '='));
}

// YAML joins the lines of a value without quotes, and so takes in an entry that is indented too
// far.
bool TakesInEntry(std::string_view value, absl::Span<const std::string_view> lines) {
  if (!absl::StrContains(value, ' ') && !absl::StrContains(value, '\n')) return false;
  if (lines.empty() || absl::StrContains(lines.front(), value)) return false;
  for (std::string_view line : lines.subspan(1, kMaxLinesOfValue)) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find(" #")));
    if (!absl::StrContains(value, line)) return false;
    if (LooksLikeEntry(line)) return true;
  }
  return false;
}

std::string_view MistakeInPlainValue(std::string_view value,
                                     absl::Span<const std::string_view> lines) {
  for (const std::string_view quote : {"“", "”", "„", "‘", "’", "«"}) {
    if (value.starts_with(quote)) return "has typographic quotes; use plain ones";
  }
  for (const std::string_view space : {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
    if (value.starts_with(space) || value.ends_with(space) ||
        absl::StrContains(value, absl::StrCat(space, "#"))) {
      return "has a no-break, wide or invisible space; replace it with a plain one";
    }
  }
  if (absl::StrContains(value, " //")) return "has //, but a comment begins with #";
  if (TakesInEntry(value, lines)) {
    return "takes in the line below; check that line's indentation, and write it as `key: value`";
  }
  return "";
}

// What messages call the place of a value: the key before it on its line, if there is one.
std::string KeyBefore(std::string_view value, absl::Span<const std::string_view> lines) {
  if (lines.empty()) return "";
  const std::string_view line = lines.front();
  const size_t colon = line.rfind(": ", line.find(value.substr(0, value.find(' '))));
  if (colon == std::string_view::npos) return "";
  const std::string_view before = line.substr(0, colon);
  return Printable(before.substr(before.find_last_of(" {,") + 1)) + ": ";
}

}  // namespace

std::string TypingMistake(std::string_view tag, std::string_view value,
                          absl::Span<const std::string_view> lines) {
  if (tag == kQuotedTag || tag.starts_with(kStandardTags)) return "";
  if (tag != kPlainTag) {
    return absl::StrCat(KeyBefore(value, lines), "YAML reads ", Quoted(tag),
                        " as a tag, and Shoal has none; write the value out, in quotes");
  }
  const std::string_view mistake = MistakeInPlainValue(value, lines);
  if (mistake.empty()) return "";
  return absl::StrCat(KeyBefore(value, lines), Quoted(value), " ", mistake);
}

}  // namespace shoal
