#ifndef WORKER_IO_TOKENIZER_BYTE_LEVEL_BPE_H_
#define WORKER_IO_TOKENIZER_BYTE_LEVEL_BPE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// RoBERTa's segmenter. It begins with a token for each byte of a word, and joins neighbours by the
// merges. A word of n bytes takes time in the order of n log n.
class ByteLevelBpe final : public Segmenter {
 public:
  explicit ByteLevelBpe(const TokenizerSpec& spec);

  // Leaves the text as it is.
  std::string Normalize(std::string_view text,
                        std::vector<std::string_view>* origins) const override;
  void Append(std::string_view text, TokenSink& sink) const override;

 private:
  struct Rule {
    int32_t rank;  // The rule of the lowest rank is applied first.
    int32_t joined;
  };
  class Merger;

  bool add_prefix_space_;
  // A byte that has no token has the id -1, and is dropped as in transformers.
  std::array<int32_t, 256> byte_ids_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Rule> rules_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_BYTE_LEVEL_BPE_H_
