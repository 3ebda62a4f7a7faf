#ifndef WORKER_TASKS_BASE_SCORER_H_
#define WORKER_TASKS_BASE_SCORER_H_

#include <cstdint>
#include <string>

#include "common/scoring/scores.h"
#include "models/outputs.h"
#include "worker/engine/dataset.h"

namespace shoal {

// Turns a model's outputs for the evaluation data into scores or predictions. It counts in ROWS,
// what a user would: texts, sentences, questions. Each row is a run of one or more of the data
// set's samples, as a long context is of windows. Immutable.
//
// Below, `outputs` are those of exactly the samples of the rows from `begin` to `end`. What a row
// comes to must not depend on the others. Outputs may be NaN.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual int64_t rows() const = 0;

  // The first sample of row rows() is the data set's size.
  virtual int64_t FirstSample(int64_t row) const { return row; }

  // How many rows of Outputs::logits belong to `sample` of `data`, which is the scored data set.
  virtual int64_t LogitRows(const Dataset& data, int32_t sample) const {
    return data.Targets(sample, 0);
  }

  // Gives what TaskSpec::metrics need. It is not called on a prediction's input.
  virtual Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const = 0;

  // One line of JSON for each row, each with its line break.
  virtual std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const = 0;

  // Roughly the most that one row adds to Predict's result. It sizes leases.
  virtual int64_t PredictionBytes() const = 0;

  // A hash of what the scorer knows beyond the data set: ids, names, the texts of answers.
  virtual uint64_t Fingerprint() const = 0;
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_SCORER_H_
