#include "ps/coordinator/loss_scale.h"

#include <algorithm>

namespace shoal::ps {

double LossScaleAt(const Config& config, const Position& position) {
  if (config.train.precision != Precision::kFp16) return 1;
  return position.loss_scale > 0 ? position.loss_scale : config.train.loss_scale;
}

bool UpdateLossScale(const Config& config, double used, bool finite, Position& position) {
  if (config.train.precision != Precision::kFp16) return false;
  position.loss_scale = LossScaleAt(config, position);
  if (!finite) {
    position.steps_at_loss_scale = 0;
    if (used <= kMinLossScale) return false;
    // Async steps that were open together lower the scale once between them.
    position.loss_scale = std::min(position.loss_scale, used / 2);
    return true;
  }
  if (++position.steps_at_loss_scale >= config.train.loss_scale_growth_steps) {
    position.steps_at_loss_scale = 0;
    if (position.loss_scale < kMaxGrownLossScale) position.loss_scale *= 2;
  }
  return false;
}

}  // namespace shoal::ps
