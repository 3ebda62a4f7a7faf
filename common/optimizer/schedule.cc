#include "common/optimizer/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shoal {
namespace {

// Goes from 1 to 0 as `progress` goes from 0 to 1, if a cosine has its usual half cycle.
double Falling(Ramp ramp, double progress, double cycles) {
  switch (ramp) {
    case Ramp::kCosine:
      return (1 + std::cos(std::numbers::pi * cycles * 2 * progress)) / 2;
    case Ramp::kOneMinusSqrt:
      return 1 - std::sqrt(progress);
    case Ramp::kLinear:
      break;
  }
  return 1 - progress;
}

// The share of the way from the floor to the peak after `done` steps. Unlike the other schedules,
// this one also warms up from its floor.
double WarmupStableDecay(const OptimizerConfig& config, double done, double warmup, double total) {
  if (done < warmup) return Falling(config.warmup_type, 1 - done / warmup, kHalfCycle);
  const auto decay = static_cast<double>(config.decay_steps.value_or(0));
  const double decay_begin =
      config.stable_steps ? warmup + static_cast<double>(*config.stable_steps) : total - decay;
  if (done < decay_begin) return 1;
  if (done >= decay_begin + decay) return 0;
  return Falling(config.decay_type, (done - decay_begin) / decay, config.cycles);
}

double Timescale(const OptimizerConfig& config, double warmup) {
  constexpr double kWithoutWarmup = 10'000;
  if (config.timescale) return static_cast<double>(*config.timescale);
  return warmup > 0 ? warmup : kWithoutWarmup;
}

}  // namespace

double LearningRate(const OptimizerConfig& config, int64_t step, int64_t total_steps) {
  const auto done = static_cast<double>(step - 1);
  const auto total = static_cast<double>(total_steps);
  // A config sets at most one of the two.
  const double warmup = static_cast<double>(config.warmup_steps.value_or(0)) +
                        std::ceil(total * config.warmup_ratio.value_or(0));
  if (done < warmup && config.schedule != Schedule::kWarmupStableDecay) {
    return config.lr * done / warmup;
  }
  const double progress = (done - warmup) / std::max(1.0, total - warmup);
  const double end = FinalRate(config);
  switch (config.schedule) {
    case Schedule::kLinear:
      return config.lr * (1 - progress);
    case Schedule::kCosine:
      return (config.lr - end) * Falling(Ramp::kCosine, progress, config.cycles) + end;
    case Schedule::kPolynomial:
      return (config.lr - end) * std::pow(1 - progress, config.power) + end;
    case Schedule::kInverseSqrt:
      return config.lr / std::sqrt(1 + (done - warmup) / Timescale(config, warmup));
    case Schedule::kWarmupStableDecay:
      return (config.lr - end) * WarmupStableDecay(config, done, warmup, total) + end;
    case Schedule::kConstant:
      break;
  }
  return config.lr;
}

}  // namespace shoal
