#ifndef WORKER_IO_TOKENIZER_SPEC_READER_H_
#define WORKER_IO_TOKENIZER_SPEC_READER_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

struct LoadedTokenizer {
  TokenizerSpec spec;
  std::string note;  // Tells at start-up what was read.
};

// In both readers, `lowercase` overrides what WordPiece's files say. Where neither says, text is
// lower-cased unless the vocabulary has capitals. The other kinds never lower-case, and refuse to.
// Whatever the files ask for that Shoal does not implement is refused by name.

// Reads a vocab.txt alone or, if its name ends in .json, a tokenizer.json.
absl::StatusOr<LoadedTokenizer> ReadTokenizerFile(const std::string& path,
                                                  std::optional<bool> lowercase);

// Reads tokenizer.json, or else vocab.txt or vocab.json and merges.txt, with the files that
// transformers keeps beside them.
absl::StatusOr<LoadedTokenizer> ReadTokenizer(ModelFolder& folder, std::optional<bool> lowercase);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPEC_READER_H_
