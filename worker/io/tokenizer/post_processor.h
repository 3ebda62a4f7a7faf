// The part of a tokenizer.json that puts special tokens around one text or two.
#ifndef WORKER_IO_TOKENIZER_POST_PROCESSOR_H_
#define WORKER_IO_TOKENIZER_POST_PROCESSOR_H_

#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Returns the post-processor for BERT's "[CLS] A [SEP] B [SEP]", with the tokens of `spec`.
Json BertPostProcessor(const TokenizerSpec& spec);

// Whether `processor` is one of the two ways to write BERT's post-processor.
bool IsBertPostProcessor(const Json& processor, const TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_POST_PROCESSOR_H_
