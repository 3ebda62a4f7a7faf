#include "worker/io/tokenizer/normalizer.h"

#include <algorithm>

#include "absl/types/span.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

constexpr int32_t kReplacementCharacter = 0xFFFD;
constexpr int32_t kCapitalIWithDot = 0x130;
constexpr int32_t kCombiningDotAbove = 0x307;

struct Character {
  int32_t code_point;
  std::string_view origin;  // Empty while decomposing, for all but a character's first part.
};
using Characters = std::vector<Character>;

// Recognises ASCII that normalisation keeps: nothing decomposes it or is reordered across it.
bool IsPlain(char c) { return (c >= ' ' && c <= '~') || c == '\t' || c == '\n' || c == '\r'; }

void AppendPlain(std::string_view text, bool lowercase, std::string& normalized,
                 std::vector<std::string_view>* origins) {
  const size_t start = normalized.size();
  normalized.append(text);
  const char shift = lowercase ? 'a' - 'A' : 0;
  for (char& c : absl::MakeSpan(normalized).subspan(start)) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + shift) : std::max(c, ' ');
  }
  if (origins == nullptr) return;
  for (size_t at = 0; at < text.size(); ++at) origins->push_back(text.substr(at, 1));
}

Characters Clean(std::string_view text, bool split_chinese) {
  Characters cleaned;
  cleaned.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    const int32_t c = PopCodePoint(text);
    if (c == kNotUtf8 || c == kReplacementCharacter || IsControlCharacter(c)) continue;
    const std::string_view origin = before.substr(0, before.size() - text.size());
    if (split_chinese && IsChineseCharacter(c)) {
      cleaned.insert(cleaned.end(), {{' ', origin}, {c, origin}, {' ', origin}});
    } else {
      cleaned.push_back({IsUnicodeSpace(c) ? ' ' : c, origin});
    }
  }
  return cleaned;
}

int CombiningClass(const Character& c) {
  return IsNormalizable(c.code_point) ? utf8proc_get_property(c.code_point)->combining_class : 0;
}

// Decomposes characters to Unicode's NFD.
Characters Decompose(const Characters& text) {
  Characters decomposed;
  decomposed.reserve(text.size());
  for (const auto& [c, origin] : text) {
    int32_t parts[8] = {c};
    const utf8proc_ssize_t count =
        IsNormalizable(c)
            ? utf8proc_decompose_char(c, parts, std::size(parts), UTF8PROC_DECOMPOSE, nullptr)
            : 1;
    for (int i = 0; i < count; ++i) {
      decomposed.push_back({parts[i], i == 0 ? origin : std::string_view()});
    }
  }
  for (auto run = decomposed.begin(); run != decomposed.end();) {
    const auto end = std::ranges::find(run, decomposed.end(), 0, CombiningClass);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, CombiningClass);
    run = end == run ? end + 1 : end;
  }
  // As in the `tokenizers` library, origins stay in order when marks change places.
  int64_t source = -1;
  for (Character& part : decomposed) {
    if (!part.origin.empty()) ++source;
    part.origin = text[std::max<int64_t>(source, 0)].origin;
  }
  return decomposed;
}

void AppendOther(std::string_view text, const NormalizerOptions& options, std::string& normalized,
                 std::vector<std::string_view>* origins) {
  Characters characters = Clean(text, options.split_chinese);
  if (options.strip_accents.value_or(options.lowercase)) {
    characters = Decompose(characters);
    std::erase_if(characters, [](const Character& c) { return IsAccent(c.code_point); });
  }
  for (const auto& [c, origin] : characters) {
    AppendCodePoint(options.lowercase ? utf8proc_tolower(c) : c, normalized);
    // The capital I with a dot is the only character whose lower case is two characters.
    if (options.lowercase && c == kCapitalIWithDot) AppendCodePoint(kCombiningDotAbove, normalized);
    if (origins != nullptr) origins->resize(normalized.size(), origin);
  }
}

}  // namespace

std::string Normalize(std::string_view text, const NormalizerOptions& options,
                      std::vector<std::string_view>* origins) {
  std::string normalized;
  normalized.reserve(text.size());
  if (origins != nullptr) origins->clear();
  while (!text.empty()) {
    const size_t plain = std::ranges::find_if_not(text, IsPlain) - text.begin();
    AppendPlain(text.substr(0, plain), options.lowercase, normalized, origins);
    text.remove_prefix(plain);
    const size_t other = std::ranges::find_if(text, IsPlain) - text.begin();
    if (other > 0) AppendOther(text.substr(0, other), options, normalized, origins);
    text.remove_prefix(other);
  }
  return normalized;
}

}  // namespace shoal
