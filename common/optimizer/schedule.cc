#include "common/optimizer/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shoal {

double LearningRate(const OptimizerConfig& config, int64_t step, int64_t total_steps) {
  const auto done = static_cast<double>(step - 1);
  const auto total = static_cast<double>(total_steps);
  // A config sets at most one of the two.
  const double warmup = static_cast<double>(config.warmup_steps.value_or(0)) +
                        std::ceil(total * config.warmup_ratio.value_or(0));
  if (done < warmup) return config.lr * done / warmup;
  const double progress = (done - warmup) / std::max(1.0, total - warmup);
  const double end = FinalRate(config);
  switch (config.schedule) {
    case Schedule::kLinear:
      return config.lr * (1 - progress);
    case Schedule::kCosine:
      return (config.lr - end) * (1 + std::cos(std::numbers::pi * progress)) / 2 + end;
    case Schedule::kPolynomial:
      return (config.lr - end) * std::pow(1 - progress, config.power) + end;
    case Schedule::kConstant:
      break;
  }
  return config.lr;
}

}  // namespace shoal
