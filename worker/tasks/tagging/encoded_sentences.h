#ifndef WORKER_TASKS_TAGGING_ENCODED_SENTENCES_H_
#define WORKER_TASKS_TAGGING_ENCODED_SENTENCES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/engine/dataset.h"
#include "worker/io/labels/classes.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/tagging/sentences.h"

namespace shoal::tagging {

// Sentences in tokens, for a data set and its scorer to share. A sentence is one sample, or several
// if it is long, and each word is a target. One with no words has a target all the same, since
// every sample must.
struct EncodedSentences {
  SentenceList source;
  SpillArray<int64_t> first_samples = {0};  // Each sentence's first sample, then the total.
  SpillArray<int64_t> first_tokens = {0};   // Each sample's first token, then the total.
  SpillArray<int64_t> first_targets = {0};  // Each sample's first target, then the total.
  SpillArray<int32_t> token_ids;
  SpillArray<int32_t> positions;  // Where each target's first token is in its sample.
  SpillArray<int32_t> labels;     // Each target's label.

  int64_t FirstTarget(int64_t sentence) const { return first_targets[first_samples[sentence]]; }
};

// `classes` has every tag of the `sentences`, and `data.max_length` is at least 3. Adds a line to
// `notes` that begins with `title`.
absl::StatusOr<std::shared_ptr<const EncodedSentences>> EncodeSentences(
    const Config& config, const Tokenizer& tokenizer, const Classes& classes,
    SentenceList sentences, std::string_view title, std::vector<std::string>& notes);

// Runs of whole words, each with a class at its first token.
class TaggingDataset final : public Dataset {
 public:
  explicit TaggingDataset(std::shared_ptr<const EncodedSentences> data) : data_(std::move(data)) {}

  int64_t size() const override { return data_->first_samples.back(); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  int Targets(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  std::shared_ptr<const EncodedSentences> data_;
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_ENCODED_SENTENCES_H_
