// How a lease is shared among devices and cut into micro-batches. Samples keep their order.
#ifndef WORKER_ENGINE_MICRO_BATCHES_H_
#define WORKER_ENGINE_MICRO_BATCHES_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace shoal {

// A run of a lease's samples.
struct MicroBatch {
  int device = 0;
  int first = 0;
  int samples = 0;
  int tokens = 0;
  int turn = 0;  // How many micro-batches its device runs before it.

  bool operator==(const MicroBatch&) const = default;
};

// Replaces the content of `plan` with micro-batches that cover every sample once. `lengths` are the
// samples' token counts. Each device gets an even share of the tokens, to within one sample, and
// may get none. A micro-batch has one sample, or else as many as `fits`. The plan is ordered by
// turn, so that following it gets all devices started early.
void PlanMicroBatches(absl::Span<const int> lengths, int devices,
                      absl::FunctionRef<bool(int samples, int tokens)> fits,
                      std::vector<MicroBatch>& plan);

// Plans as PlanMicroBatches does, but with a fixed size. The samples come in runs of the sizes
// `runs`, or else in one; each micro-batch except a run's last has exactly `size` samples, and the
// devices take them in rotation. Returns false, with the offending micro-batch last in `plan`, if
// one has more tokens than an int holds.
[[nodiscard]] bool PlanFixedMicroBatches(absl::Span<const int> lengths,
                                         absl::Span<const int64_t> runs, int devices, int64_t size,
                                         std::vector<MicroBatch>& plan);

// Counts the micro-batches of `size` that `samples` make. Both arguments are at least 1.
constexpr int64_t CountFixedMicroBatches(int64_t samples, int64_t size) {
  return (samples - 1) / size + 1;
}

}  // namespace shoal

#endif  // WORKER_ENGINE_MICRO_BATCHES_H_
