#ifndef COMMON_CONFIG_FINAL_RATE_H_
#define COMMON_CONFIG_FINAL_RATE_H_

#include "common/config/config.h"

namespace shoal {

inline constexpr double kPolynomialFinalRate = 1e-7;

// What an unset optimizer.lr_end stands for, as in transformers.
inline double DefaultFinalRate(Schedule schedule) {
  return schedule == Schedule::kPolynomial ? kPolynomialFinalRate : 0;
}

// The rate that the cosine or the polynomial schedule decays to.
inline double FinalRate(const OptimizerConfig& config) {
  return config.lr_end.value_or(DefaultFinalRate(config.schedule));
}

}  // namespace shoal

#endif  // COMMON_CONFIG_FINAL_RATE_H_
