#include "worker/tasks/answering/answer_metrics.h"

#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "worker/io/files/utf8.h"

namespace shoal::answering {
namespace {

// SQuAD's evaluation script is in Python, so the rules for characters below are Python's.

bool IsSpace(char32_t c) { return IsUnicodeSpace(c) || (c >= 0x1C && c <= 0x1F); }

// Whether `c` matches \w, but for the underscore, which goes as punctuation.
bool IsAlphanumeric(char32_t c) {
  const utf8proc_category_t category = utf8proc_category(c);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
         (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

bool IsCaseIgnorable(char32_t c) {
  constexpr std::u32string_view kWithinWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  const utf8proc_category_t category = utf8proc_category(c);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK || kWithinWords.find(c) != std::u32string_view::npos;
}

bool IsCased(char32_t c) {
  const utf8proc_category_t category = utf8proc_category(c);
  const bool is_enclosed_capital = c >= 0x1F130 && c <= 0x1F189 && (c - 0x1F130) % 32 < 26;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
         utf8proc_tolower(c) != utf8proc_toupper(c) || c == U'ª' || c == U'º' ||
         is_enclosed_capital;
}

template <typename Iterator>
bool StartsCased(const Iterator& begin, const Iterator& end) {
  const Iterator first = std::find_if_not(begin, end, IsCaseIgnorable);
  return first != end && IsCased(*first);
}

std::u32string LowerCase(std::string_view text) {
  std::u32string original;
  while (!text.empty()) {
    if (const int32_t c = PopCodePoint(text); c != kNotUtf8) original.push_back(c);
  }
  std::u32string lower;
  for (auto c = original.begin(); c != original.end(); ++c) {
    if (*c == U'İ') {
      lower += U"i\u0307";
    } else if (*c == U'Σ' && StartsCased(std::make_reverse_iterator(c), original.rend()) &&
               !StartsCased(c + 1, original.end())) {
      lower.push_back(U'ς');
    } else {
      lower.push_back(utf8proc_tolower(*c));
    }
  }
  return lower;
}

// Whether `c` belongs to a script that puts no spaces between words.
bool IsOfUnspacedScript(int32_t c) {
  // Thai comes first in Unicode. The marks before it that such scripts use are Latin's too.
  if (c < 0x0E00 || u_ispunct(c) != 0) return false;
  if (u_getIntPropertyValue(c, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT) return true;
  constexpr std::array kScripts = {USCRIPT_HAN,      USCRIPT_HIRAGANA, USCRIPT_KATAKANA,
                                   USCRIPT_BOPOMOFO, USCRIPT_YI,       USCRIPT_TIBETAN,
                                   USCRIPT_JAVANESE, USCRIPT_BALINESE};
  return std::ranges::any_of(kScripts,
                             [c](UScriptCode script) { return uscript_hasScript(c, script) != 0; });
}

int64_t CountUnspacedCharacters(std::string_view text) {
  int64_t count = 0;
  while (!text.empty()) count += IsOfUnspacedScript(PopCodePoint(text)) ? 1 : 0;
  return count;
}

// Divides `words` at punctuation and around each character of a script without spaces.
std::vector<std::string> ByCharacter(const std::vector<std::string>& words) {
  std::string spaced;
  for (std::string_view word : words) {
    while (!word.empty()) {
      const int32_t c = PopCodePoint(word);
      const bool stands_alone = IsOfUnspacedScript(c);
      // Thai and Khmer may have zero-width spaces between words.
      const bool divides = u_ispunct(c) != 0 || c == 0x200B;
      if (stands_alone) spaced += ' ';
      AppendCodePoint(divides ? ' ' : c, spaced);
      if (stands_alone) spaced += ' ';
    }
    spaced += ' ';
  }
  return absl::StrSplit(spaced, ' ', absl::SkipEmpty());
}

double F1(std::vector<std::string> predicted, std::vector<std::string> right) {
  std::ranges::sort(predicted);
  std::ranges::sort(right);
  std::vector<std::string> shared;
  std::ranges::set_intersection(predicted, right, std::back_inserter(shared));
  return 2 * static_cast<double>(shared.size()) /
         static_cast<double>(predicted.size() + right.size());
}

}  // namespace

std::vector<std::string> AnswerWords(std::string_view answer) {
  std::u32string text = LowerCase(answer);
  std::erase_if(text, [](char32_t c) { return c < 0x80 && absl::ascii_ispunct(c); });
  std::string kept;
  for (std::u32string_view rest = text; !rest.empty();) {
    const size_t letters = std::ranges::find_if_not(rest, IsAlphanumeric) - rest.begin();
    const std::u32string_view run = rest.substr(0, std::max<size_t>(letters, 1));
    rest.remove_prefix(run.size());
    if (run == U"a" || run == U"an" || run == U"the" || IsSpace(run.front())) {
      kept += ' ';
    } else {
      for (const char32_t c : run) AppendCodePoint(c, kept);
    }
  }
  return absl::StrSplit(kept, ' ', absl::SkipEmpty());
}

AnswerMatch MatchAnswer(std::string_view predicted, const std::vector<std::string>& answers,
                        std::string_view context) {
  const bool unspaced_context = CountUnspacedCharacters(context) > std::ranges::count(context, ' ');
  const std::vector<std::string> words = AnswerWords(predicted);
  AnswerMatch best;
  bool has_answer = false;
  for (const std::string& answer : answers) {
    const bool by_character = unspaced_context || CountUnspacedCharacters(answer) > 0;
    const std::vector<std::string> right =
        by_character ? ByCharacter(AnswerWords(answer)) : AnswerWords(answer);
    if (right.empty()) continue;
    has_answer = true;
    const std::vector<std::string> given = by_character ? ByCharacter(words) : words;
    if (right == given) best.exact = 1;
    best.f1 = std::max(best.f1, F1(given, right));
  }
  const bool gives_none = (unspaced_context ? ByCharacter(words) : words).empty();
  return !has_answer && gives_none ? AnswerMatch{1, 1} : best;
}

}  // namespace shoal::answering
