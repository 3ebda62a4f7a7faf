#ifndef WORKER_TASKS_TAGGING_CONLL_H_
#define WORKER_TASKS_TAGGING_CONLL_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/tagging/sentences.h"

namespace shoal::tagging {

// Adds the sentences in `text`, the content of `path`: a word on each line, in columns divided by
// tabs or else by spaces, and blank lines between sentences. CoNLL-U is one such format.
// Returns the format, for a note.
absl::StatusOr<std::string> ReadConll(const Config& config, std::string_view text,
                                      const std::string& path, SentenceSet& set);

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_CONLL_H_
