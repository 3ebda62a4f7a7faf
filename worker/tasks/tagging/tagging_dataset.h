#ifndef WORKER_TASKS_TAGGING_TAGGING_DATASET_H_
#define WORKER_TASKS_TAGGING_TAGGING_DATASET_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "worker/engine/dataset.h"
#include "worker/tasks/tagging/encoded_sentences.h"

namespace shoal::tagging {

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

#endif  // WORKER_TASKS_TAGGING_TAGGING_DATASET_H_
