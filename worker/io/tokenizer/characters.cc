#include "worker/io/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/types/span.h"
#include "worker/io/files/utf8.h"

namespace shoal {
namespace {

struct Range {
  int32_t first;
  int32_t last;
};

// The gap before 0x2B920 is the library's.
constexpr Range kChinese[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                              {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                              {0x2F800, 0x2FA1F}};

// The library's Unicode tables are years older than utf8proc's, so it treats the punctuation,
// marks and format characters in these ranges as letters. tests/parity/test_tokenizer.py tries
// every character, and so shows when either side has moved.
constexpr Range kNewerCategories[] = {
    {0x061D, 0x061D},   {0x07FD, 0x07FD},   {0x0890, 0x08E2},   {0x09FD, 0x09FE},
    {0x0A76, 0x0A76},   {0x0AFA, 0x0AFF},   {0x0B55, 0x0B55},   {0x0C04, 0x0C3C},
    {0x0C77, 0x0C77},   {0x0C84, 0x0C84},   {0x0D00, 0x0D00},   {0x0D3B, 0x0D3C},
    {0x0D81, 0x0D81},   {0x0EBA, 0x0EBA},   {0x0ECE, 0x0ECE},   {0x180F, 0x1886},
    {0x1ABF, 0x1AEB},   {0x1B4E, 0x1B4F},   {0x1B7D, 0x1B7F},   {0x1DF6, 0x1DFB},
    {0x2E43, 0x2E5D},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},
    {0xA9BD, 0xA9BD},   {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD},
    {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241}, {0x1133B, 0x1133B},
    {0x113BB, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF},
    {0x12FF1, 0x1612F}, {0x16D6D, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46},
    {0x1E000, 0x1E6F5}, {0x1E944, 0x1E95F}};

// With its older tables, the library neither decomposes nor reorders characters in these ranges.
constexpr Range kNewerNormalization[] = {
    {0x07FD, 0x07FD},   {0x0897, 0x08D3},   {0x09FE, 0x09FE},   {0x0C3C, 0x0C3C},
    {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},   {0x1ABF, 0x1AEB},
    {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C9, 0x105E4}, {0x10D24, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11383, 0x113D0}, {0x1145E, 0x1145E},
    {0x11839, 0x11A99}, {0x11D42, 0x1612F}, {0x16D68, 0x16FF1}, {0x1E08F, 0x1E6F5}};

bool Within(absl::Span<const Range> sorted, int32_t code_point) {
  const auto range = std::ranges::lower_bound(sorted, code_point, {}, &Range::last);
  return range != sorted.end() && range->first <= code_point;
}

// The category that the library has, as far as tokens depend on it.
utf8proc_category_t Category(int32_t code_point) {
  if (code_point < kNewerCategories[0].first) return utf8proc_category(code_point);
  // Unicode has since moved these four to other categories.
  if (code_point == 0x166D || code_point == 0x111C9) return UTF8PROC_CATEGORY_PO;
  if (code_point == 0x1734 || code_point == 0x1171E) return UTF8PROC_CATEGORY_MN;
  return Within(kNewerCategories, code_point) ? UTF8PROC_CATEGORY_LO
                                              : utf8proc_category(code_point);
}

}  // namespace

std::string_view FirstCharacter(std::string_view text) {
  std::string_view rest = text;
  PopCodePoint(rest);
  return text.substr(0, text.size() - rest.size());
}

std::string_view LastCharacter(std::string_view text) {
  if (text.empty()) return text;
  size_t length = 1;
  while (length < std::min<size_t>(text.size(), 4) &&
         IsContinuationByte(text[text.size() - length])) {
    ++length;
  }
  const std::string_view last = text.substr(text.size() - length);
  return FirstCharacter(last).size() == length ? last : last.substr(length - 1);
}

std::string_view LeadingSpaces(std::string_view text) {
  size_t length = 0;
  for (std::string_view rest = text; !rest.empty() && IsUnicodeSpace(PopCodePoint(rest));) {
    length = text.size() - rest.size();
  }
  return text.substr(0, length);
}

std::string_view TrailingSpaces(std::string_view text) {
  std::string_view rest = text;
  while (const size_t length = LeadingSpaces(LastCharacter(rest)).size()) {
    rest.remove_suffix(length);
  }
  return text.substr(rest.size());
}

bool IsControlCharacter(int32_t code_point) {
  if (code_point == '\t' || code_point == '\n' || code_point == '\r') return false;
  const utf8proc_category_t category = Category(code_point);
  return category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO;
}

bool IsPunctuation(int32_t code_point) {
  if (code_point < 0x80) return absl::ascii_ispunct(code_point);
  const utf8proc_category_t category = Category(code_point);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool IsAccent(int32_t code_point) { return Category(code_point) == UTF8PROC_CATEGORY_MN; }

bool IsChineseCharacter(int32_t code_point) { return Within(kChinese, code_point); }

bool IsWordCharacter(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || code_point == 0x200C || code_point == 0x200D;
}

bool IsNormalizable(int32_t code_point) { return !Within(kNewerNormalization, code_point); }

}  // namespace shoal
