#ifndef WORKER_IO_TOKENIZER_OFFSET_TRIMMER_H_
#define WORKER_IO_TOKENIZER_OFFSET_TRIMMER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/io/tokenizer/segmenter.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/text_range.h"

namespace shoal {

// Does what transformers calls trim_offsets: for each space at either end of a token, it takes one
// character off that end of the token's range.
class OffsetTrimmer {
 public:
  explicit OffsetTrimmer(const TokenizerSpec& spec);

  // Returns the range in `text` of the token with `id`, whose `source` is a part of `text`.
  TextRange RangeOf(std::string_view text, int32_t id, const TokenSink::Source& source,
                    bool is_first_token) const;

 private:
  struct Spaces {
    int32_t leading = 0;
    int32_t trailing = 0;
  };

  static Spaces SpacesOf(std::string_view token);

  OffsetTrimming trimming_;
  std::vector<Spaces> vocabulary_spaces_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_OFFSET_TRIMMER_H_
