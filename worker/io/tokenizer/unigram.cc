#include "worker/io/tokenizer/unigram.h"

#include <algorithm>

#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

// An unknown character scores this much less than the rarest piece.
constexpr double kUnknownPenalty = 10;

// A word ends before a space or a word mark. `text` begins with a character that is no space.
std::string_view FirstWord(std::string_view text) {
  size_t length = FirstCharacter(text).size();
  while (length < text.size()) {
    const std::string_view character = FirstCharacter(text.substr(length));
    if (character == kWordMark || !LeadingSpaces(character).empty()) break;
    length += character.size();
  }
  return text.substr(0, length);
}

}  // namespace

// Finds the best pieces of one word after another in the same memory, by Viterbi's algorithm.
class Unigram::Lattice {
 public:
  explicit Lattice(const Unigram& unigram) : unigram_(unigram) {}

  void AppendPieces(std::string_view word, TokenSink& sink) {
    const bool marks = unigram_.add_prefix_space_ && !word.starts_with(kWordMark);
    const size_t prefix = marks ? kWordMark.size() : 0;
    marked_.assign(kWordMark.substr(0, prefix)).append(word);
    FindBestPaths();
    TraceBack();
    const auto byte_of_word = [&](size_t at) { return std::max(at, prefix) - prefix; };
    for (; !ends_.empty(); ends_.pop_back()) {
      const Path& path = best_[ends_.back()];
      const size_t first = byte_of_word(path.last_begin);
      sink.Add(path.last_id, word.substr(first, byte_of_word(ends_.back() - 1) + 1 - first));
    }
  }

 private:
  // A way to cut the word up to some byte, which is known by its last piece.
  struct Path {
    double score = 0;
    uint32_t last_begin = 0;
    int32_t last_id = -1;
  };

  void FindBestPaths() {
    const std::string_view word = marked_;
    best_.assign(word.size() + 1, Path());
    for (size_t begin = 0; begin < word.size();) {
      const auto offer = [&](int32_t id, size_t length, double score) {
        score += best_[begin].score;
        Path& path = best_[begin + length];
        // Of two paths that tie, the one with the longer last piece is kept.
        if (path.last_id < 0 || score > path.score) {
          path = {score, static_cast<uint32_t>(begin), id};
        }
      };
      const size_t character = FirstCharacter(word.substr(begin)).size();
      bool is_known = false;
      unigram_.pieces_.ForEachPrefix(word.substr(begin), [&](int32_t id, size_t length) {
        offer(id, length, unigram_.scores_[id]);
        is_known = is_known || length == character;
      });
      if (!is_known) offer(unigram_.unk_id_, character, unigram_.unk_score_);
      begin += character;
    }
  }

  // Lists where the pieces of the best path end, and fuses each run of unknown ones into one.
  void TraceBack() {
    for (size_t end = marked_.size(); end > 0; end = best_[end].last_begin) {
      ends_.push_back(end);
      Path& path = best_[end];
      while (path.last_id == unigram_.unk_id_ && best_[path.last_begin].last_id == path.last_id) {
        path.last_begin = best_[path.last_begin].last_begin;
      }
    }
  }

  const Unigram& unigram_;
  std::string marked_;
  std::vector<Path> best_;    // The best path up to each byte of `marked_`.
  std::vector<size_t> ends_;  // The last piece's end comes first.
};

Unigram::Unigram(const TokenizerSpec& spec)
    : character_map_(spec.character_map),
      pieces_(spec.vocabulary),
      scores_(spec.scores),
      unk_id_(spec.AddedId(spec.unk_token)),
      unk_score_(std::ranges::min(scores_) - kUnknownPenalty),
      add_prefix_space_(spec.add_prefix_space) {}

std::string Unigram::Normalize(std::string_view text,
                               std::vector<std::string_view>* origins) const {
  return character_map_.Normalize(text, origins);
}

void Unigram::Append(std::string_view text, TokenSink& sink) const {
  Lattice lattice(*this);
  while (true) {
    text.remove_prefix(LeadingSpaces(text).size());
    if (text.empty()) return;
    const std::string_view word = FirstWord(text);
    lattice.AppendPieces(word, sink);
    text.remove_prefix(word.size());
  }
}

}  // namespace shoal
