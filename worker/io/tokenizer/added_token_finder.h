#ifndef WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_
#define WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_

#include <array>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Finds added tokens in a text: the leftmost one first, and the longest of those that begin there.
class AddedTokenFinder {
 public:
  // A token with no content is ignored.
  void Add(AddedToken token);

  // Appends the added tokens of `text`, and calls `between` with each stretch of text around them
  // that is not empty.
  void Split(std::string_view text, TokenSink& sink,
             absl::FunctionRef<void(std::string_view)> between) const;

 private:
  // The tokens are grouped by their first byte, longest first.
  std::array<std::vector<AddedToken>, 256> groups_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_ADDED_TOKEN_FINDER_H_
