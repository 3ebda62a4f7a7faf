#ifndef WORKER_ENGINE_DATASET_H_
#define WORKER_ENGINE_DATASET_H_

#include <cstdint>

#include "absl/types/span.h"
#include "models/batch.h"

namespace shoal {

// Samples of one epoch, in the order in which they will be read.
struct SampleRun {
  absl::Span<const int32_t> samples;
  int64_t epoch = 0;
};

// Samples that were read and checked when the data set was loaded, so that reading one fails only
// if its file has changed since: see Batch::failure. Safe to share between threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;

  // A sample may differ from one `epoch` to the next. Epochs count from 0; evaluation reads 0.

  // How many tokens a sample has; 1 for an image.
  virtual int Tokens(int32_t sample, int64_t epoch) const = 0;

  // How many terms a sample adds to the loss: see Batch.
  virtual int Targets(int32_t /*sample*/, int64_t /*epoch*/) const { return 1; }

  // Replaces the content of `batch` with `samples`, in that order.
  virtual void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const = 0;

  // As Fill, for data whose classes are the same in every epoch, but it may leave everything except
  // Batch::labels and Batch::failure undefined.
  virtual void FillLabels(absl::Span<const int32_t> samples, Batch& batch) const {
    Fill(samples, /*epoch=*/0, batch);
  }

  // Lets the data set prepare the `coming` samples on up to `threads` of its own, and drop any
  // others that it has prepared. The call changes nothing but the speed of Fill.
  virtual void ReadAhead(absl::Span<const SampleRun> /*coming*/, int /*threads*/) const {}

  // A hash of what the model would see, by which workers with other data are told apart.
  virtual uint64_t Fingerprint() const = 0;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_DATASET_H_
