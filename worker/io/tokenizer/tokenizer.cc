#include "worker/io/tokenizer/tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/log/check.h"
#include "worker/io/tokenizer/added_token_finder.h"
#include "worker/io/tokenizer/byte_level_bpe.h"
#include "worker/io/tokenizer/offset_trimmer.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/unigram.h"
#include "worker/io/tokenizer/word_piece.h"

namespace shoal {
namespace {

std::unique_ptr<const Segmenter> MakeSegmenter(const TokenizerSpec& spec) {
  if (spec.kind == TokenizerKind::kByteLevelBpe) return std::make_unique<ByteLevelBpe>(spec);
  if (spec.kind == TokenizerKind::kUnigram) return std::make_unique<Unigram>(spec);
  return std::make_unique<WordPiece>(spec);
}

// Finds the added tokens that are matched after normalisation, or else those that are before it.
AddedTokenFinder MakeFinder(const TokenizerSpec& spec, const Segmenter& segmenter,
                            bool normalized) {
  std::vector<AddedToken> tokens;
  for (AddedToken token : spec.added) {
    if (token.normalized != normalized) continue;
    if (normalized) token.content = segmenter.Normalize(token.content, nullptr);
    tokens.push_back(std::move(token));
  }
  return AddedTokenFinder(tokens);
}

// How many tokens of each text fit into `room`. The shorter text, or else the first, gets up to
// half of it, rounded down.
std::pair<size_t, size_t> ShareRoom(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  if (first > second) return {room - shorter, shorter};
  return {shorter, room - shorter};
}

}  // namespace

struct Tokenizer::Stages {
  explicit Stages(const TokenizerSpec& spec)
      : segmenter(MakeSegmenter(spec)),
        raw_added(MakeFinder(spec, *segmenter, /*normalized=*/false)),
        normalized_added(MakeFinder(spec, *segmenter, /*normalized=*/true)),
        trimmer(spec) {}

  std::unique_ptr<const Segmenter> segmenter;
  AddedTokenFinder raw_added;
  AddedTokenFinder normalized_added;
  OffsetTrimmer trimmer;
};

Tokenizer::Tokenizer(const TokenizerSpec& spec)
    : stages_(std::make_shared<const Stages>(spec)),
      kind_(spec.kind),
      unk_id_(spec.AddedId(spec.unk_token)),
      cls_id_(spec.AddedId(spec.cls_token)),
      sep_id_(spec.AddedId(spec.sep_token)),
      pair_separators_(spec.SpecialTokens(/*pair=*/true) - spec.SpecialTokens(/*pair=*/false)),
      has_token_types_(spec.has_token_types) {
  CHECK(unk_id_ >= 0 && cls_id_ >= 0 && sep_id_ >= 0);
}

std::vector<int32_t> Tokenizer::Tokenize(std::string_view text) const {
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3);
  AppendIds(text, ids);
  return ids;
}

void Tokenizer::AppendIds(std::string_view text, std::vector<int32_t>& ids) const {
  TokenSink sink = {ids};
  AppendText(text, sink);
}

TokensWithOffsets Tokenizer::TokenizeWithOffsets(std::string_view text) const {
  CHECK_LE(text.size(), size_t{INT32_MAX});
  TokensWithOffsets tokens;
  std::vector<TokenSink::Source> sources;
  TokenSink sink = {tokens.ids, &sources};
  AppendText(text, sink);
  tokens.offsets.reserve(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    TextRange range = stages_->trimmer.RangeOf(text, tokens.ids[i], sources[i], i == 0);
    // Trimming could make an end fall where a vocabulary lacks some bytes of a character.
    if (i > 0) range.end = std::max(range.end, tokens.offsets.back().end);
    tokens.offsets.push_back(range);
  }
  return tokens;
}

Encoding Tokenizer::Encode(std::string_view first, std::optional<std::string_view> second,
                           int max_length) const {
  const int special = 2 + (second ? pair_separators_ : 0);
  CHECK_GE(max_length, special);
  const std::vector<int32_t> a = Tokenize(first);
  const std::vector<int32_t> b = Tokenize(second.value_or(""));
  const auto [a_kept, b_kept] = ShareRoom(a.size(), b.size(), max_length - special);

  Encoding encoding = {.truncated = a_kept < a.size() || b_kept < b.size(),
                       .has_empty_text = a.empty() || (second && b.empty())};
  std::vector<int32_t>& ids = encoding.ids;
  ids.reserve(a_kept + b_kept + special);
  ids.push_back(cls_id_);
  ids.insert(ids.end(), a.begin(), a.begin() + a_kept);
  ids.resize(ids.size() + (second ? pair_separators_ : 1), sep_id_);
  encoding.first_length = static_cast<int>(ids.size());
  if (second) {
    ids.insert(ids.end(), b.begin(), b.begin() + b_kept);
    ids.push_back(sep_id_);
    if (!has_token_types_) encoding.first_length = static_cast<int>(ids.size());
  }
  return encoding;
}

void Tokenizer::AppendText(std::string_view text, TokenSink& sink) const {
  const Segmenter& segmenter = *stages_->segmenter;
  const bool locate = sink.sources != nullptr;
  std::vector<std::string_view> origins;
  stages_->raw_added.Split(text, sink, [&](std::string_view raw) {
    const std::string normalized = segmenter.Normalize(raw, locate ? &origins : nullptr);
    const size_t first = sink.ids.size();
    stages_->normalized_added.Split(normalized, sink,
                                    [&](std::string_view words) { segmenter.Append(words, sink); });
    if (!locate) return;
    for (size_t token = first; token < sink.ids.size(); ++token) {
      std::string_view& part = (*sink.sources)[token].text;
      const size_t at = part.data() - normalized.data();
      const std::string_view last = origins[at + part.size() - 1];
      part = {origins[at].begin(), last.end()};
    }
  });
}

}  // namespace shoal
