// The arithmetic of train.class_weights.
//
// PyTorch divides a step's weighted loss by the sum of its targets' weights, and the coordinator
// divides by the number of targets. So each worker counts the classes of the whole step, and scales
// the weights until those two divisors are equal. Leases then still yield plain sums and counts.
#ifndef WORKER_ENGINE_CLASS_WEIGHTS_H_
#define WORKER_ENGINE_CLASS_WEIGHTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "worker/engine/dataset.h"

namespace shoal {

// Adds the targets of `samples` to `counts`, which has an entry for each class. `scratch` only
// lends its memory. Fails as Batch::failure says.
absl::Status CountClasses(const Dataset& data, absl::Span<const int32_t> samples, Batch& scratch,
                          absl::Span<int64_t> counts);

// The classes' weights in one step.
class StepWeights {
 public:
  // Scales the job's `weights` so that their mean over the step's targets, of which each class has
  // `counts`, is 1. If all those targets weigh 0, so does every class.
  void Update(absl::Span<const double> weights, absl::Span<const int64_t> counts);

  absl::Span<const float> values() const { return values_; }
  bool weighs_nothing() const { return heaviest_target_ == 0; }

  // Lowers fp16's `loss_scale` by a power of two if the step has so heavy a target that the
  // gradient of its logits could overflow. Otherwise the steps with the rarest classes, which the
  // weights are there for, would be the ones that are skipped.
  float SafeLossScale(float loss_scale, float label_smoothing) const;

 private:
  std::vector<float> values_;
  float heaviest_target_ = 0;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_CLASS_WEIGHTS_H_
