#ifndef WORKER_IO_TOKENIZER_BPE_READER_H_
#define WORKER_IO_TOKENIZER_BPE_READER_H_

#include "absl/status/status.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/tokenizer_source.h"

namespace shoal {

// Reads RoBERTa's tokenizer into `spec`, from tokenizer.json or else vocab.json and merges.txt.
absl::Status ReadByteLevelBpe(const TokenizerSource& source, TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_BPE_READER_H_
