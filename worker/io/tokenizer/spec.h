#ifndef WORKER_IO_TOKENIZER_SPEC_H_
#define WORKER_IO_TOKENIZER_SPEC_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "worker/io/tokenizer/normalizer.h"

namespace shoal {

// A token that is matched whole in the text before that is cut into words.
struct AddedToken {
  std::string content;  // The content is never empty.
  int32_t id = 0;
  bool special = false;
  bool normalized = true;    // Matched after normalisation rather than before.
  bool single_word = false;  // Not matched inside a word.
};

// Everything that decides a WordPiece tokenizer's ids.
struct TokenizerSpec {
  static constexpr int kMaxTokens = 1'000'000;

  std::vector<std::string> vocabulary;  // The tokens by id; an empty string leaves its id unused.
  std::vector<AddedToken> added;
  NormalizerOptions normalizer;

  // Each special token is in `added`, though padding and mask may be empty instead.
  std::string unk_token = "[UNK]";
  std::string cls_token = "[CLS]";
  std::string sep_token = "[SEP]";
  std::string pad_token = "[PAD]";
  std::string mask_token = "[MASK]";

  // Without token types, the second text of a pair has type 0 like the first.
  bool has_token_types = true;

  // One more than the highest id.
  int32_t size() const {
    auto size = static_cast<int32_t>(vocabulary.size());
    for (const AddedToken& token : added) size = std::max(size, token.id + 1);
    return size;
  }

  // Returns an added token's id, or -1 if there is no such token.
  int32_t AddedId(const std::string& content) const {
    const auto token = std::ranges::find(added, content, &AddedToken::content);
    return token == added.end() ? -1 : token->id;
  }
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPEC_H_
