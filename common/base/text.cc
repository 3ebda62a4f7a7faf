#include "common/base/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace shoal {

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    // A job key is hidden, since one can get into a message as a mistaken argument or file.
    if (constexpr std::string_view kKey = "shoal-key-1:"; text.starts_with(kKey)) {
      absl::StrAppend(&result, "(a job key)");
      text.remove_prefix(
          std::min(text.size(), text.find_first_not_of("0123456789abcdefABCDEF", kKey.size())));
      continue;
    }
    utf8proc_int32_t code_point;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point);
    const std::string_view character = text.substr(0, length > 0 ? length : 1);
    const bool plain = length > 0 && utf8proc_category(code_point) != UTF8PROC_CATEGORY_CC;
    absl::StrAppend(&result, plain ? std::string(character) : absl::CHexEscape(character));
    text.remove_prefix(character.size());
  }
  return result;
}

std::string Quoted(std::string_view text) {
  size_t shown = 80;
  if (text.size() <= shown) return absl::StrCat("\"", Printable(text), "\"");
  while (shown > 0 && (text[shown] & 0xC0) == 0x80) --shown;  // Cut between characters.
  return absl::StrCat("\"", Printable(text.substr(0, shown)), "...\"");
}

std::string Counted(int64_t count, std::string_view noun) {
  std::string digits = absl::StrCat(count);
  for (int at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return absl::StrCat(digits, " ", noun, count == 1 ? "" : "s");
}

std::string Clock(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace shoal
