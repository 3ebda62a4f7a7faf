// What a script may call the means that it logs and the results of its evaluation.
#ifndef COMMON_SCORING_LOGGED_NAMES_H_
#define COMMON_SCORING_LOGGED_NAMES_H_

#include <algorithm>
#include <array>
#include <string_view>

namespace shoal {

// The most names that one step may log, and that one evaluation may give.
inline constexpr int kMaxLoggedNames = 100;
inline constexpr int kMaxEvaluationNames = 1000;

// The longest name of either kind, which is enough for 200 characters of UTF-8.
inline constexpr int kMaxMeanNameBytes = 800;

// Whether a line of metrics.jsonl has a field of this name already.
inline bool ReservedLogName(std::string_view name) {
  constexpr std::array<std::string_view, 9> kFields = {
      "step", "loss", "lr", "grad_norm", "samples", "workers", "staleness", "time", "loss_scale"};
  return std::ranges::find(kFields, name) != kFields.end();
}

}  // namespace shoal

#endif  // COMMON_SCORING_LOGGED_NAMES_H_
