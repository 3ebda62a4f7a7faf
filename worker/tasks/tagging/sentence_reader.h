#ifndef WORKER_TASKS_TAGGING_SENTENCE_READER_H_
#define WORKER_TASKS_TAGGING_SENTENCE_READER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/data_files.h"
#include "worker/tasks/tagging/sentences.h"

namespace shoal::tagging {

// Reads CoNLL, or rows of JSON, Parquet or Arrow with a list of words and one of tags: at least one
// sentence. A prediction's tags are not looked at.
absl::StatusOr<SentenceSet> ReadSentences(const Config& config, DataKey key,
                                          std::vector<std::string>& notes);

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_SENTENCE_READER_H_
