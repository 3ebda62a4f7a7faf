#ifndef WORKER_IO_TOKENIZER_WORD_PIECE_H_
#define WORKER_IO_TOKENIZER_WORD_PIECE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// BERT's segmenter. It cuts words at spaces and punctuation, and each word into the longest pieces.
class WordPiece final : public Segmenter {
 public:
  // A word with more characters than this becomes the unknown token.
  static constexpr int kMaxWordCharacters = 100;

  explicit WordPiece(const TokenizerSpec& spec);

  std::string Normalize(std::string_view text,
                        std::vector<std::string_view>* origins) const override;
  void Append(std::string_view text, TokenSink& sink) const override;

 private:
  void AppendPieces(std::string_view word, TokenSink& sink) const;

  NormalizerOptions normalizer_;
  absl::flat_hash_map<std::string, int32_t> word_starts_;
  // The pieces that continue a word, without their "##".
  absl::flat_hash_map<std::string, int32_t> continuations_;
  size_t longest_piece_ = 0;
  int32_t unk_id_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_WORD_PIECE_H_
