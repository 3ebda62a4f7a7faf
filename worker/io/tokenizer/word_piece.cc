#include "worker/io/tokenizer/word_piece.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {

WordPiece::WordPiece(const TokenizerSpec& spec)
    : normalizer_(spec.normalizer), unk_id_(spec.AddedId(spec.unk_token)) {
  word_starts_.reserve(spec.vocabulary.size());
  for (int32_t id = 0; id < std::ssize(spec.vocabulary); ++id) {
    const std::string& piece = spec.vocabulary[id];
    word_starts_[piece] = id;
    if (piece.starts_with("##")) continuations_[piece.substr(2)] = id;
    longest_piece_ = std::max(longest_piece_, piece.size());
  }
}

std::string WordPiece::Normalize(std::string_view text,
                                 std::vector<std::string_view>* origins) const {
  return shoal::Normalize(text, normalizer_, origins);
}

void WordPiece::Append(std::string_view text, TokenSink& sink) const {
  size_t word = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (absl::ascii_isalnum(rest.front())) {
      rest.remove_prefix(1);
      continue;
    }
    const size_t at = text.size() - rest.size();
    const int32_t c = PopCodePoint(rest);
    if (c != ' ' && !IsPunctuation(c)) continue;
    AppendPieces(text.substr(word, at - word), sink);
    word = text.size() - rest.size();
    if (c != ' ') AppendPieces(text.substr(at, word - at), sink);
  }
  AppendPieces(text.substr(word), sink);
}

void WordPiece::AppendPieces(std::string_view word, TokenSink& sink) const {
  if (word.size() > kMaxWordCharacters &&
      std::ssize(word) - std::ranges::count_if(word, IsContinuationByte) > kMaxWordCharacters) {
    sink.Add(unk_id_, word);
    return;
  }
  const size_t size_before = sink.ids.size();
  std::string_view rest = word;
  for (const auto* pieces = &word_starts_; !rest.empty(); pieces = &continuations_) {
    size_t length = std::min(rest.size(), longest_piece_);
    // Every piece is whole characters, so a cut inside one finds nothing.
    for (; length > 0; --length) {
      if (const auto piece = pieces->find(rest.substr(0, length)); piece != pieces->end()) {
        sink.Add(piece->second, rest.substr(0, length));
        break;
      }
    }
    if (length == 0) {
      sink.Keep(size_before);
      sink.Add(unk_id_, word);
      return;
    }
    rest.remove_prefix(length);
  }
}

}  // namespace shoal
