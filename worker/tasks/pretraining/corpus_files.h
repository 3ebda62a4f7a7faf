#ifndef WORKER_TASKS_PRETRAINING_CORPUS_FILES_H_
#define WORKER_TASKS_PRETRAINING_CORPUS_FILES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/text_decoder.h"
#include "common/config/config.h"
#include "worker/io/files/data_files.h"

namespace shoal::pretraining {

struct Corpus {
  std::string name;                // The file, glob or folder that messages name.
  std::vector<std::string> paths;  // Files of plain text, Parquet or Arrow.
  EncodingKey encoding;
  // The column of Parquet and Arrow files. If empty, it is "text" or else the only one of strings.
  std::string column;
  std::string formats;  // What the files are, for people.
};

// Lists the files that `key` names, and refuses those that are cut short or cannot be a corpus.
absl::StatusOr<Corpus> ListCorpus(const Config& config, DataKey key);

// Passes the text of `path`, one of the corpus's files, to `consume` in pieces that end between
// words, and stops at the first failure of either. A blank line follows each row of a Parquet or
// Arrow file, which so ends a document.
absl::Status StreamCorpusFile(const Corpus& corpus, const std::string& path,
                              absl::FunctionRef<absl::Status(std::string_view text)> consume);

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_CORPUS_FILES_H_
