// summary.json, which a run has once it has finished. docs/running.md#outputs gives the format.
#ifndef PS_RUN_SUMMARY_H_
#define PS_RUN_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "ps/coordinator/recorder.h"

namespace shoal::ps {

inline constexpr std::string_view kSummaryFile = "summary.json";

// What a later start needs to know of a run that has finished.
struct FinishedRun {
  Ending ending;
  int64_t best_step = 0;  // The exported step, or 0 if the last weights were exported.
};

// The value of `ended_by`.
std::string_view CauseName(Ending::Cause cause);

// Nothing if `json` is not a summary.
std::optional<FinishedRun> ParseSummary(std::string_view json);

}  // namespace shoal::ps

#endif  // PS_RUN_SUMMARY_H_
