#include "common/protocol/step_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/config/config.h"

namespace shoal {
namespace {
constexpr double kDefaultEpochs = 3;
}  // namespace

absl::StatusOr<StepPlan> StepPlan::Create(const Config& config, int64_t samples,
                                          int64_t most_samples) {
  if (config.purpose != Purpose::kTrain) return StepPlan();
  if (samples < 1 || samples > most_samples) {
    return absl::InvalidArgumentError(absl::StrCat(config.Place("data.train"), ": has ", samples,
                                                   " samples; it may have 1 to ", most_samples));
  }
  const TrainConfig& train = config.train;
  StepPlan plan;
  plan.samples_ = samples;
  plan.batch_size_ = train.global_batch_size;
  if (train.drop_last && samples < plan.batch_size_) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("train.drop_last"), " leaves no step, since the data has ",
                     Counted(samples, "sample"), " and train.global_batch_size is ",
                     plan.batch_size_, "; lower that, or remove train.drop_last"));
  }
  const int64_t left_out = train.drop_last ? samples % plan.batch_size_ : 0;
  plan.steps_per_epoch_ = (samples - left_out + plan.batch_size_ - 1) / plan.batch_size_;
  plan.shuffle_ = config.data.shuffle;
  plan.key_ = KeyFor(config.seed, RandomPurpose::kShuffle);

  const double epochs = train.epochs.value_or(kDefaultEpochs);
  // The factor keeps 1.1 epochs of 100 steps from rounding up to 111.
  const double steps = std::ceil(epochs * static_cast<double>(plan.steps_per_epoch_) * (1 - 1e-14));
  std::string limit;
  if (train.max_steps && (!train.epochs || static_cast<double>(*train.max_steps) <= steps)) {
    plan.total_steps_ = *train.max_steps;
    limit = "train.max_steps";
  } else if (steps <= kMaxSteps) {
    plan.total_steps_ = static_cast<int64_t>(steps);
    limit = absl::StrCat("train.epochs = ", epochs, train.epochs ? "" : ", the default");
  } else {
    return absl::InvalidArgumentError(absl::StrCat(config.Place("train.epochs"), ": makes ", steps,
                                                   " steps; the limit is ", kMaxSteps));
  }
  plan.description_ = absl::StrCat(Counted(plan.total_steps_, "step"), ", set by ", limit,
                                   "; an epoch is ", Counted(samples - left_out, "sample"), " in ",
                                   Counted(plan.steps_per_epoch_, "step"),
                                   train.drop_last ? " of " : " of up to ", plan.batch_size_);
  if (left_out > 0) {
    absl::StrAppend(&plan.description_, ", and train.drop_last leaves out ", left_out);
  }
  return plan;
}

int64_t StepPlan::FirstPosition(int64_t step) const {
  return (step - 1) % steps_per_epoch_ * batch_size_;
}

int64_t StepPlan::StepSize(int64_t step) const {
  return std::min(batch_size_, samples_ - FirstPosition(step));
}

std::vector<int64_t> StepPlan::Samples(int64_t step, int64_t begin, int64_t end) const {
  std::vector<int64_t> samples(end - begin);
  std::iota(samples.begin(), samples.end(), FirstPosition(step) + begin);
  if (shuffle_) Shuffle(Epoch(step), samples);
  return samples;
}

}  // namespace shoal
