#ifndef WORKER_IO_TOKENIZER_UNIGRAM_READER_H_
#define WORKER_IO_TOKENIZER_UNIGRAM_READER_H_

#include "absl/status/status.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/tokenizer_source.h"

namespace shoal {

// Reads XLM-R's tokenizer into `spec`, from tokenizer.json.
absl::Status ReadUnigram(const TokenizerSource& source, TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_UNIGRAM_READER_H_
