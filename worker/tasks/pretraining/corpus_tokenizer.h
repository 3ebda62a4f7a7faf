#ifndef WORKER_TASKS_PRETRAINING_CORPUS_TOKENIZER_H_
#define WORKER_TASKS_PRETRAINING_CORPUS_TOKENIZER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/pretraining/line_joiner.h"

namespace shoal::pretraining {

// Turns a stream of text into one of ids, with [SEP] between documents. A line with no token ends
// a document, and any other line break counts as a space. The ids depend neither on `threads` nor
// on `chunk_bytes`, and memory only on those. Not thread-safe.
class CorpusTokenizer {
 public:
  // The sink is called in order, from within the methods below, which return its errors.
  using Sink = std::function<absl::Status(absl::Span<const int32_t>)>;

  CorpusTokenizer(const TokenizerSpec& spec, int threads, size_t chunk_bytes, Sink sink);

  // `text` must not end inside a word, unless EndDocument or Finish comes next.
  absl::Status Add(std::string_view text);
  absl::Status EndDocument() { return Add("\n\n"); }
  absl::Status Finish();

  // The counts are complete after Finish.
  int64_t documents() const { return documents_; }
  int64_t unknown() const { return unknown_; }

 private:
  struct Chunk {
    std::vector<int32_t> ids;
    std::vector<uint32_t> line_ends;  // How many of the ids come before each line break.
    int64_t unknown = 0;
  };

  Chunk Tokenize(std::string_view text) const;
  void StartChunk();
  absl::Status EmitOldestChunk();
  absl::Status EmitText(absl::Span<const int32_t> ids);

  const Tokenizer tokenizer_;
  const int32_t separator_id_;
  const int32_t unknown_id_;
  const size_t max_running_;
  const size_t chunk_bytes_;
  const Sink sink_;

  LineJoiner line_joiner_;
  std::string text_;
  bool line_has_tokens_ = false;
  bool in_document_ = false;
  int64_t documents_ = 0;
  int64_t unknown_ = 0;
  // This member is last, because its destructor waits for threads that read the members above.
  std::deque<std::future<Chunk>> running_;
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_CORPUS_TOKENIZER_H_
