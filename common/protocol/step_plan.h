#ifndef COMMON_PROTOCOL_STEP_PLAN_H_
#define COMMON_PROTOCOL_STEP_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/philox.h"

namespace shoal {

struct Config;

// Which samples each step trains on: a function of the config, the size of the data and the step
// alone, computed in constant time a sample. Steps count from 1. An epoch uses every sample once,
// so its last step may be short. train.drop_last leaves such a step out, as PyTorch's DataLoader
// does.
class StepPlan {
 public:
  static constexpr int64_t kMaxSamples = int64_t{1} << 62;
  // Built-in data sets number their samples in 32 bits.
  static constexpr int64_t kMaxDatasetSamples = INT32_MAX;
  static constexpr int64_t kMaxSteps = INT32_MAX;

  // A job that does not train has no steps.
  static absl::StatusOr<StepPlan> Create(const Config& config, int64_t samples,
                                         int64_t most_samples = kMaxSamples);

  int64_t total_steps() const { return total_steps_; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }

  int64_t Epoch(int64_t step) const { return (step - 1) / steps_per_epoch_; }  // Counts from 0.
  int64_t StepSize(int64_t step) const;

  // The data set's indices of the samples at positions [begin, end) of `step`.
  std::vector<int64_t> Samples(int64_t step, int64_t begin, int64_t end) const;

  // A sentence for the log: how many steps there are, and which limit set that.
  const std::string& description() const { return description_; }

 private:
  StepPlan() = default;

  int64_t FirstPosition(int64_t step) const;
  // Replaces each position with what the epoch's Permutation has there.
  void Shuffle(int64_t epoch, std::vector<int64_t>& positions) const;

  int64_t samples_ = 0;
  int64_t batch_size_ = 0;
  int64_t steps_per_epoch_ = 1;
  int64_t total_steps_ = 0;
  bool shuffle_ = false;
  PhiloxKey key_ = {};
  std::string description_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_STEP_PLAN_H_
