#ifndef WORKER_TASKS_PRETRAINING_CORPUS_CACHE_H_
#define WORKER_TASKS_PRETRAINING_CORPUS_CACHE_H_

#include <iostream>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/tasks/pretraining/corpus_files.h"  // IWYU pragma: export
#include "worker/tasks/pretraining/token_file.h"

namespace shoal::pretraining {

struct CacheOptions {
  std::string folder;
  int threads = 1;
  // How long to wait for another builder that has stopped making progress.
  absl::Duration patience = absl::Minutes(10);
  std::ostream* log = &std::cerr;
  bool terminal = false;  // Whether `log` is a terminal.
};

// The ids of `corpus`: its documents in order, with [SEP] between them. If the cache has them, this
// reads no text and writes nothing. Processes may call it at the same time, and may be killed while
// they do. It is Cancelled by a stop signal.
absl::StatusOr<TokenFile> OpenCorpus(const Corpus& corpus, const TokenizerSpec& tokenizer,
                                     const CacheOptions& options);

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_CORPUS_CACHE_H_
