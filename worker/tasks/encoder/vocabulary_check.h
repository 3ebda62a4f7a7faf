#ifndef WORKER_TASKS_ENCODER_VOCABULARY_CHECK_H_
#define WORKER_TASKS_ENCODER_VOCABULARY_CHECK_H_

#include <string_view>

#include "absl/status/status.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// Refuses a `given` vocabulary whose ids are not those that a pretrained model has learnt in its
// table of `table_rows` embeddings. `own` is the model's own vocabulary; where that is null, only
// the sizes can be compared. Errors begin with `place`.
absl::Status CheckVocabularyIsModels(const TokenizerSpec& given, const TokenizerSpec* own,
                                     int table_rows, std::string_view place);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_VOCABULARY_CHECK_H_
