#ifndef WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_
#define WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_

#include <bitset>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/io/tokenizer/piece_trie.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Finds added tokens in a text: the leftmost one first, and the longest of those that begin there.
class AddedTokenFinder {
 public:
  // A token with no content is ignored, and of two with the same content the first counts.
  explicit AddedTokenFinder(const std::vector<AddedToken>& tokens);

  // Appends the added tokens of `text`, and calls `between` with each stretch of text around them
  // that is not empty.
  void Split(std::string_view text, TokenSink& sink,
             absl::FunctionRef<void(std::string_view)> between) const;

 private:
  // Returns the longest token with which `text` begins, or null. `text` is not empty.
  const AddedToken* LongestPrefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  PieceTrie trie_;                // The trie's ids are places in `tokens_`.
  std::bitset<256> first_bytes_;  // Most bytes begin no token, and so need no search.
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_
