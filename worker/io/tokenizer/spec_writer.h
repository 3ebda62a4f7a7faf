#ifndef WORKER_IO_TOKENIZER_SPEC_WRITER_H_
#define WORKER_IO_TOKENIZER_SPEC_WRITER_H_

#include <cstdint>
#include <map>
#include <string>

#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Returns files, by name, from which transformers and ReadTokenizer get the same ids as from
// `spec`. WordPiece's are written afresh, and the other kinds keep their own. `max_length` is the
// most that the model takes.
std::map<std::string, std::string> TokenizerFiles(const TokenizerSpec& spec, int max_length);

// Returns a hash of all that decides the ids, which is the same for a tokenizer and its export.
uint64_t TokenizerFingerprint(const TokenizerSpec& spec);

// Makes `spec` and its files fit for words that are tokenised one by one, as in tagging. Byte-level
// BPE then needs add_prefix_space, so that each word has the tokens that it has inside a sentence.
void AdaptToSplitWords(TokenizerSpec& spec);

// Returns the post-processor that lays out the special tokens of `spec`, as a template.
Json TemplateProcessor(const TokenizerSpec& spec);

// Whether `processor` is a template that does the same as TemplateProcessor(spec).
bool IsSameTemplate(const Json& processor, const TokenizerSpec& spec);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPEC_WRITER_H_
