// Dynamic loss scaling for fp16. Workers multiply the loss's gradient by their lease's scale and
// divide it out again before they push, so an overflow anywhere reaches the commit as a gradient
// that is not finite. Scales are powers of two, which round nothing.
#ifndef PS_COORDINATOR_LOSS_SCALE_H_
#define PS_COORDINATOR_LOSS_SCALE_H_

#include "common/config/config.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// A gradient that is not finite even at this scale has another cause.
inline constexpr double kMinLossScale = 0x1p-4;
// Losses are summed, so a logit's gradient can be 1, and fp16 ends below twice this.
inline constexpr double kMaxGrownLossScale = 0x1p15;

// The scale of the steps that are opened at `position`. It is 1 unless the job computes in fp16.
double LossScaleAt(const Config& config, const Position& position);

// Moves the scale in `position` on past a step that was computed with `used`. True if the step
// overflowed, and a lower scale may cure that.
bool UpdateLossScale(const Config& config, double used, bool finite, Position& position);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_LOSS_SCALE_H_
