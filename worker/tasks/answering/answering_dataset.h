#ifndef WORKER_TASKS_ANSWERING_ANSWERING_DATASET_H_
#define WORKER_TASKS_ANSWERING_ANSWERING_DATASET_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "worker/engine/dataset.h"
#include "worker/tasks/answering/encoded_questions.h"

namespace shoal::answering {

// A sample for each window. The labels of one without the whole answer point at [CLS].
class AnsweringDataset final : public Dataset {
 public:
  explicit AnsweringDataset(std::shared_ptr<const EncodedQuestions> data)
      : data_(std::move(data)) {}

  int64_t size() const override { return data_->first_samples.back(); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  // A sample's question, and which of its windows it is.
  std::pair<int64_t, int64_t> Find(int32_t sample) const;

  std::shared_ptr<const EncodedQuestions> data_;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ANSWERING_DATASET_H_
