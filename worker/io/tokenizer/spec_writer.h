#ifndef WORKER_IO_TOKENIZER_SPEC_WRITER_H_
#define WORKER_IO_TOKENIZER_SPEC_WRITER_H_

#include <map>
#include <string>

#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Returns tokenizer.json, tokenizer_config.json and vocab.txt, by name, from which transformers and
// ReadTokenizer get the same ids as from `spec`. `max_length` is the most that the model takes.
std::map<std::string, std::string> TokenizerFiles(const TokenizerSpec& spec, int max_length);

// Returns the post-processor for BERT's "[CLS] A [SEP] B [SEP]", with the tokens of `spec`.
Json BertPostProcessor(const TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPEC_WRITER_H_
