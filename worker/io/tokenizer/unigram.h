#ifndef WORKER_IO_TOKENIZER_UNIGRAM_H_
#define WORKER_IO_TOKENIZER_UNIGRAM_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/io/tokenizer/character_map.h"
#include "worker/io/tokenizer/piece_trie.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Unigram's vocabulary spells the space before a word as this character.
inline constexpr std::string_view kWordMark = "▁";

// XLM-R's segmenter. It cuts words at spaces, and each word into the pieces with the highest sum of
// scores, in time that is linear in the word's length. Like transformers it sums in double
// precision. SentencePiece's library sums in single precision, and so decides some ties the other
// way: it cuts "Mmmm" into "▁M mm m", and transformers into "▁M m mm".
class Unigram final : public Segmenter {
 public:
  explicit Unigram(const TokenizerSpec& spec);

  std::string Normalize(std::string_view text,
                        std::vector<std::string_view>* origins) const override;
  void Append(std::string_view text, TokenSink& sink) const override;

 private:
  class Lattice;

  CharacterMap character_map_;
  PieceTrie pieces_;
  std::vector<double> scores_;
  int32_t unk_id_;
  double unk_score_;  // The score of a character that is no piece.
  bool add_prefix_space_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_UNIGRAM_H_
