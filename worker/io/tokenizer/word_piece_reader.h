#ifndef WORKER_IO_TOKENIZER_WORD_PIECE_READER_H_
#define WORKER_IO_TOKENIZER_WORD_PIECE_READER_H_

#include <optional>

#include "absl/status/statusor.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/io/tokenizer/tokenizer_source.h"

namespace shoal {

// Reads BERT's tokenizer from tokenizer.json or else vocab.txt, with the files beside them.
absl::StatusOr<LoadedTokenizer> ReadWordPiece(const TokenizerSource& source,
                                              std::optional<bool> lowercase);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_WORD_PIECE_READER_H_
