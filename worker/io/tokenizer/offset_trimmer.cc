#include "worker/io/tokenizer/offset_trimmer.h"

#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

// Byte-level BPE spells a space as this character.
constexpr int32_t kSpelledSpace = U'Ġ';

}  // namespace

OffsetTrimmer::OffsetTrimmer(const TokenizerSpec& spec) : trimming_(spec.offset_trimming) {
  if (trimming_ == OffsetTrimming::kNone) return;
  vocabulary_spaces_.reserve(spec.vocabulary.size());
  for (const std::string& token : spec.vocabulary) vocabulary_spaces_.push_back(SpacesOf(token));
}

TextRange OffsetTrimmer::RangeOf(std::string_view text, int32_t id, const TokenSink::Source& source,
                                 bool is_first_token) const {
  std::string_view kept = source.text;
  if (trimming_ != OffsetTrimming::kNone) {
    auto [leading, trailing] = source.is_added_token ? SpacesOf(kept) : vocabulary_spaces_[id];
    if (trimming_ == OffsetTrimming::kAllButPrefixSpace && leading == 1 &&
        (is_first_token || kept.data() == text.data())) {
      leading = 0;
    }
    for (; leading > 0 && !kept.empty(); --leading) kept.remove_prefix(FirstCharacter(kept).size());
    for (; trailing > 0; --trailing) kept.remove_suffix(LastCharacter(kept).size());
  }
  const auto begin = static_cast<int32_t>(kept.data() - text.data());
  return {begin, begin + static_cast<int32_t>(kept.size())};
}

OffsetTrimmer::Spaces OffsetTrimmer::SpacesOf(std::string_view token) {
  Spaces spaces;
  for (bool only_spaces = true; !token.empty();) {
    const int32_t code_point = PopCodePoint(token);
    const bool is_space = code_point == kSpelledSpace || IsUnicodeSpace(code_point);
    only_spaces = only_spaces && is_space;
    if (only_spaces) ++spaces.leading;
    spaces.trailing = is_space ? spaces.trailing + 1 : 0;
  }
  return spaces;
}

}  // namespace shoal
