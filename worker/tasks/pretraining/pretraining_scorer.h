#ifndef WORKER_TASKS_PRETRAINING_PRETRAINING_SCORER_H_
#define WORKER_TASKS_PRETRAINING_PRETRAINING_SCORER_H_

#include <cstdint>
#include <string>
#include <utility>

#include "worker/tasks/base/scorer.h"
#include "worker/tasks/pretraining/corpus_dataset.h"

namespace shoal::pretraining {

// A row is a sample. The scorer keeps no labels, but draws the masks of epoch 0 again.
class PretrainingScorer : public Scorer {
 public:
  explicit PretrainingScorer(CorpusDataset dataset) : dataset_(std::move(dataset)) {}

  int64_t rows() const override { return dataset_.size(); }
  int64_t LogitRows(const Dataset& /*data*/, int32_t /*sample*/) const override { return 1; }
  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const override;
  uint64_t Fingerprint() const override { return dataset_.Fingerprint(); }

  // The loader refuses a job that would call Predict.
  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const override;
  int64_t PredictionBytes() const override { return 0; }

 private:
  CorpusDataset dataset_;
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_PRETRAINING_SCORER_H_
