#include "worker/io/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

bool StartsWithWordCharacter(std::string_view text) {
  return !text.empty() && IsWordCharacter(PopCodePoint(text));
}

bool EndsWithWordCharacter(std::string_view text) {
  if (text.empty()) return false;
  size_t start = text.size() - 1;
  while (start > 0 && IsContinuationByte(text[start])) --start;
  return StartsWithWordCharacter(text.substr(start));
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

struct Tokenizer::Sink {
  std::vector<int32_t>& ids;
  std::vector<std::string_view>* parts = nullptr;  // If wanted, the text of each of `ids`.

  void Add(int32_t id, std::string_view part) {
    ids.push_back(id);
    if (parts != nullptr) parts->push_back(part);
  }

  void Keep(size_t count) {
    ids.resize(count);
    if (parts != nullptr) parts->resize(count);
  }
};

Tokenizer::Tokenizer(const TokenizerSpec& spec)
    : normalizer_(spec.normalizer),
      unk_id_(spec.AddedId(spec.unk_token)),
      cls_id_(spec.AddedId(spec.cls_token)),
      sep_id_(spec.AddedId(spec.sep_token)),
      has_token_types_(spec.has_token_types) {
  CHECK(unk_id_ >= 0 && cls_id_ >= 0 && sep_id_ >= 0);
  word_starts_.reserve(spec.vocabulary.size());
  for (int32_t id = 0; id < std::ssize(spec.vocabulary); ++id) {
    const std::string& piece = spec.vocabulary[id];
    word_starts_[piece] = id;
    if (piece.starts_with("##")) continuations_[piece.substr(2)] = id;
    longest_piece_ = std::max(longest_piece_, piece.size());
  }
  for (AddedToken token : spec.added) {
    if (token.normalized) token.content = Normalize(token.content, normalizer_);
    if (token.content.empty()) continue;
    AddedTokens& tokens = token.normalized ? normalized_added_ : raw_added_;
    tokens[static_cast<uint8_t>(token.content.front())].push_back(std::move(token));
  }
  for (AddedTokens* tokens : {&raw_added_, &normalized_added_}) {
    for (std::vector<AddedToken>& group : *tokens) {
      std::ranges::stable_sort(group, std::greater(),
                               [](const AddedToken& token) { return token.content.size(); });
    }
  }
}

std::vector<int32_t> Tokenizer::Tokenize(std::string_view text) const {
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3);
  AppendIds(text, ids);
  return ids;
}

void Tokenizer::AppendIds(std::string_view text, std::vector<int32_t>& ids) const {
  Sink sink = {ids};
  AppendText(text, sink);
}

TokensWithOffsets Tokenizer::TokenizeWithOffsets(std::string_view text) const {
  CHECK_LE(text.size(), size_t{INT32_MAX});
  TokensWithOffsets tokens;
  std::vector<std::string_view> parts;
  Sink sink = {tokens.ids, &parts};
  AppendText(text, sink);
  tokens.offsets.reserve(parts.size());
  for (const std::string_view part : parts) {
    const auto begin = static_cast<int32_t>(part.data() - text.data());
    tokens.offsets.push_back({begin, begin + static_cast<int32_t>(part.size())});
  }
  return tokens;
}

Encoding Tokenizer::Encode(std::string_view first, std::optional<std::string_view> second,
                           int max_length) const {
  const int special = second ? 3 : 2;
  CHECK_GE(max_length, special);
  const std::vector<int32_t> a = Tokenize(first);
  const std::vector<int32_t> b = Tokenize(second.value_or(""));
  const auto [a_kept, b_kept] = ShareRoom(a.size(), b.size(), max_length - special);

  Encoding encoding = {.truncated = a_kept < a.size() || b_kept < b.size()};
  std::vector<int32_t>& ids = encoding.ids;
  ids.reserve(a_kept + b_kept + special);
  ids.push_back(cls_id_);
  ids.insert(ids.end(), a.begin(), a.begin() + a_kept);
  ids.push_back(sep_id_);
  encoding.first_length = static_cast<int>(ids.size());
  if (second) {
    ids.insert(ids.end(), b.begin(), b.begin() + b_kept);
    ids.push_back(sep_id_);
    if (!has_token_types_) encoding.first_length = static_cast<int>(ids.size());
  }
  return encoding;
}

void Tokenizer::SplitAt(const AddedTokens& tokens, std::string_view text, Sink& sink,
                        absl::FunctionRef<void(std::string_view)> between) {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::vector<AddedToken>& group = tokens[static_cast<uint8_t>(text[at])];
    const auto match = std::ranges::find_if(
        group, [&](const AddedToken& token) { return text.substr(at).starts_with(token.content); });
    if (match == group.end()) {
      ++at;
      continue;
    }
    const size_t end = at + match->content.size();
    if (!match->single_word || (!EndsWithWordCharacter(text.substr(0, at)) &&
                                !StartsWithWordCharacter(text.substr(end)))) {
      between(text.substr(done, at - done));
      sink.Add(match->id, text.substr(at, end - at));
      done = end;
    }
    at = end;
  }
  between(text.substr(done));
}

void Tokenizer::AppendText(std::string_view text, Sink& sink) const {
  std::vector<std::string_view> origins;
  SplitAt(raw_added_, text, sink, [&](std::string_view raw) {
    const bool locate = sink.parts != nullptr;
    const std::string normalized = Normalize(raw, normalizer_, locate ? &origins : nullptr);
    const size_t first = sink.ids.size();
    SplitAt(normalized_added_, normalized, sink,
            [&](std::string_view words) { AppendWords(words, sink); });
    if (!locate) return;
    for (size_t token = first; token < sink.ids.size(); ++token) {
      std::string_view& part = (*sink.parts)[token];
      const size_t at = part.data() - normalized.data();
      const std::string_view last = origins[at + part.size() - 1];
      part = {origins[at].begin(), last.end()};
    }
  });
}

void Tokenizer::AppendWords(std::string_view normalized, Sink& sink) const {
  size_t word = 0;
  for (std::string_view rest = normalized; !rest.empty();) {
    if (absl::ascii_isalnum(rest.front())) {
      rest.remove_prefix(1);
      continue;
    }
    const size_t at = normalized.size() - rest.size();
    const int32_t c = PopCodePoint(rest);
    if (c != ' ' && !IsPunctuation(c)) continue;
    AppendPieces(normalized.substr(word, at - word), sink);
    word = normalized.size() - rest.size();
    if (c != ' ') AppendPieces(normalized.substr(at, word - at), sink);
  }
  AppendPieces(normalized.substr(word), sink);
}

void Tokenizer::AppendPieces(std::string_view word, Sink& sink) const {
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
