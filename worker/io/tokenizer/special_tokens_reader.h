#ifndef WORKER_IO_TOKENIZER_SPECIAL_TOKENS_READER_H_
#define WORKER_IO_TOKENIZER_SPECIAL_TOKENS_READER_H_

#include "absl/status/status.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/tokenizer_source.h"

namespace shoal {

// Sets the added tokens of a BPE or Unigram `spec`, whose vocabulary has been read, and which of
// them have a role such as padding. Refuses any layout but "<s> A </s></s> B </s>".
absl::Status ReadSpecialTokens(const TokenizerSource& source, TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPECIAL_TOKENS_READER_H_
