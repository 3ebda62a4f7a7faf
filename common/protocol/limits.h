// What a message or a checkpoint may claim. No real job comes near these, and within them no sum
// overflows and no table is huge.
#ifndef COMMON_PROTOCOL_LIMITS_H_
#define COMMON_PROTOCOL_LIMITS_H_

#include <cstdint>

#include "common/protocol/messages.h"

namespace shoal {

// Whoever receives a model's manifest builds its table of chunks, which at this size takes 6 MiB.
inline constexpr int64_t kMaxModelParameters = int64_t{1} << 36;

// Whether `steps` can be a step, a version or a number of steps.
inline bool IsStepCount(int64_t steps) { return 0 <= steps && steps <= INT32_MAX; }

inline bool IsPossible(const Position& position) {
  return IsStepCount(position.step) && IsStepCount(position.updates) &&
         IsStepCount(position.skipped_in_a_row) && IsStepCount(position.steps_at_loss_scale) &&
         IsStepCount(position.non_finite_steps) && 0 <= position.samples &&
         position.samples <= int64_t{1} << 62 && 0 <= position.loss_scale &&
         position.loss_scale <= INT32_MAX;
}

inline bool IsPossible(const Commit& commit) {
  for (int before = -1; const Idleness& idle : commit.idle) {
    if (idle.tensor <= before || idle.missed_updates < 1 ||
        idle.missed_updates > commit.position.updates) {
      return false;
    }
    before = idle.tensor;
  }
  return IsPossible(commit.position);
}

}  // namespace shoal

#endif  // COMMON_PROTOCOL_LIMITS_H_
