#ifndef WORKER_TASKS_TEXT_TEXT_DATASET_H_
#define WORKER_TASKS_TEXT_TEXT_DATASET_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "worker/engine/dataset.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal::text {

// Tokenised texts or pairs, with their labels.
class TextDataset final : public Dataset {
 public:
  explicit TextDataset(RowLabels labels) : labels_(std::move(labels)) {}

  // Once for each row of the labels, in order, before the data set is shared.
  void Add(const Encoding& encoding);

  int64_t size() const override { return std::ssize(first_lengths_); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  std::vector<int32_t> token_ids_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int32_t> first_lengths_;
  RowLabels labels_;
};

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_TEXT_DATASET_H_
