#ifndef COMMON_CONFIG_OPTIMIZER_CONFIG_H_
#define COMMON_CONFIG_OPTIMIZER_CONFIG_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal {

enum class OptimizerType { kAdamw, kLamb, kSgd };
enum class Schedule { kLinear, kConstant, kCosine, kPolynomial, kInverseSqrt, kWarmupStableDecay };
// The shape in which Schedule::kWarmupStableDecay rises or falls.
enum class Ramp { kLinear, kCosine, kOneMinusSqrt };

inline constexpr double kHalfCycle = 0.5;  // A cosine that falls once, from its peak to its floor.

struct ParameterGroup {
  std::string match;
  double lr_scale = 1;
  std::optional<double> weight_decay;
  std::optional<std::array<double, 2>> clamp;  // The bounds of its values after each update.
};

struct OptimizerConfig {
  OptimizerType type = OptimizerType::kAdamw;
  double lr = 2e-5;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double momentum = 0;  // Only SGD reads it.
  bool nesterov = false;
  double weight_decay = 0.01;
  std::optional<std::vector<std::string>> no_decay;
  std::vector<ParameterGroup> groups;
  bool bias_correction = true;
  double clip_norm = 1;
  Schedule schedule = Schedule::kLinear;
  std::optional<int64_t> warmup_steps;
  std::optional<double> warmup_ratio;
  double power = 1;  // The polynomial schedule's exponent.
  // The schedule's floor. If it is unset, the polynomial one has 1e-7 and the others have 0.
  std::optional<double> lr_end;
  double cycles = kHalfCycle;  // How many periods a cosine decay goes through.
  // The steps after the warm-up in which inverse_sqrt falls by the root of 2.
  std::optional<int64_t> timescale;
  // The phases of warmup_stable_decay. Unset stable steps are all that the other two phases leave.
  std::optional<int64_t> stable_steps;
  std::optional<int64_t> decay_steps;
  Ramp warmup_type = Ramp::kLinear;
  Ramp decay_type = Ramp::kCosine;
};

inline constexpr double kPolynomialFinalRate = 1e-7;

// What an unset optimizer.lr_end stands for, as in transformers.
inline double DefaultFinalRate(Schedule schedule) {
  return schedule == Schedule::kPolynomial ? kPolynomialFinalRate : 0;
}

// The rate that a schedule with a floor decays to.
inline double FinalRate(const OptimizerConfig& config) {
  return config.lr_end.value_or(DefaultFinalRate(config.schedule));
}

}  // namespace shoal

#endif  // COMMON_CONFIG_OPTIMIZER_CONFIG_H_
