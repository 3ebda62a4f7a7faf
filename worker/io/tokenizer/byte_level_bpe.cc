#include "worker/io/tokenizer/byte_level_bpe.h"

#include <algorithm>
#include <functional>
#include <queue>

#include "absl/strings/str_cat.h"
#include "worker/io/tokenizer/byte_level.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {

// Merges one word after another in the same memory.
class ByteLevelBpe::Merger {
 public:
  explicit Merger(const ByteLevelBpe& bpe) : bpe_(bpe) {}

  // Calls `emit` with the id of each token of `word` and its number of bytes.
  template <typename Emit>
  void Run(std::string_view word, const Emit& emit) {
    symbols_.clear();
    for (const char byte : word) {
      const int32_t id = bpe_.byte_ids_[static_cast<uint8_t>(byte)];
      if (id >= 0) symbols_.push_back({.id = id, .previous = size() - 1, .next = size() + 1});
    }
    for (int32_t left = 0; left + 1 < size(); ++left) FindRule(left);
    while (!queue_.empty()) {
      const auto [rank, left] = queue_.top();
      queue_.pop();
      // An entry is stale if either of its symbols has been merged since.
      if (symbols_[left].rule.rank == rank) Join(left);
    }
    for (int32_t at = 0; at < size(); at = symbols_[at].next) {
      emit(symbols_[at].id, symbols_[at].next - at);
    }
  }

 private:
  static constexpr Rule kNoRule = {.rank = -1, .joined = -1};

  // The symbols form a linked list, in which each keeps the index of its first byte.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    Rule rule = kNoRule;  // The rule that joins this symbol with the next.
  };

  int32_t size() const { return static_cast<int32_t>(symbols_.size()); }

  void FindRule(int32_t left) {
    Symbol& symbol = symbols_[left];
    symbol.rule = kNoRule;
    if (symbol.next == size()) return;
    const auto rule = bpe_.rules_.find(std::pair(symbol.id, symbols_[symbol.next].id));
    if (rule == bpe_.rules_.end()) return;
    symbol.rule = rule->second;
    queue_.emplace(symbol.rule.rank, left);
  }

  void Join(int32_t left) {
    Symbol& symbol = symbols_[left];
    Symbol& right = symbols_[symbol.next];
    right.rule = kNoRule;
    symbol.id = symbol.rule.joined;
    symbol.next = right.next;
    if (symbol.next < size()) symbols_[symbol.next].previous = left;
    FindRule(left);
    if (symbol.previous >= 0) FindRule(symbol.previous);
  }

  const ByteLevelBpe& bpe_;
  std::vector<Symbol> symbols_;
  // The queue gives the lowest rank first, and the leftmost symbol among equal ranks.
  using RankAndSymbol = std::pair<int32_t, int32_t>;
  std::priority_queue<RankAndSymbol, std::vector<RankAndSymbol>, std::greater<>> queue_;
};

ByteLevelBpe::ByteLevelBpe(const TokenizerSpec& spec) : add_prefix_space_(spec.add_prefix_space) {
  absl::flat_hash_map<std::string, int> bytes;
  for (int byte = 0; byte < 256; ++byte) bytes[SpellByte(byte)] = byte;
  byte_ids_.fill(-1);
  for (int32_t id = 0; id < std::ssize(spec.vocabulary); ++id) {
    const auto byte = bytes.find(spec.vocabulary[id]);
    if (byte != bytes.end()) byte_ids_[byte->second] = id;
  }
  rules_.reserve(spec.merges.size());
  for (int32_t rank = 0; rank < std::ssize(spec.merges); ++rank) {
    const Merge& merge = spec.merges[rank];
    rules_[std::pair(merge.left, merge.right)] = {rank, merge.joined};
  }
}

std::string ByteLevelBpe::Normalize(std::string_view text,
                                    std::vector<std::string_view>* origins) const {
  if (origins != nullptr) {
    origins->clear();
    while (origins->size() < text.size()) {
      const std::string_view character = FirstCharacter(text.substr(origins->size()));
      origins->insert(origins->end(), character.size(), character);
    }
  }
  return std::string(text);
}

void ByteLevelBpe::Append(std::string_view text, TokenSink& sink) const {
  const size_t prefix = add_prefix_space_ && !text.starts_with(' ') ? 1 : 0;
  const std::string prefixed = prefix > 0 ? absl::StrCat(" ", text) : "";
  const std::string_view words = prefix > 0 ? prefixed : text;
  const auto byte_of_text = [&](size_t at) { return std::max(at, prefix) - prefix; };
  Merger merger(*this);
  for (size_t begin = 0; begin < words.size();) {
    const std::string_view word = FirstByteLevelWord(words.substr(begin));
    size_t at = begin;
    merger.Run(word, [&](int32_t id, size_t bytes) {
      const size_t first = byte_of_text(at);
      at += bytes;
      sink.Add(id, text.substr(first, byte_of_text(at - 1) + 1 - first));
    });
    begin += word.size();
  }
}

}  // namespace shoal
