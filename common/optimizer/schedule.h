#ifndef COMMON_OPTIMIZER_SCHEDULE_H_
#define COMMON_OPTIMIZER_SCHEDULE_H_

#include <cstdint>

#include "common/config/optimizer_config.h"

namespace shoal {

// The learning rate of `step`, from 1, as transformers' get_scheduler gives it: during warm-up the
// first step has rate 0, or the floor under Schedule::kWarmupStableDecay.
double LearningRate(const OptimizerConfig& config, int64_t step, int64_t total_steps);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_SCHEDULE_H_
