#include "ps/run/rate_jump.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "common/optimizer/schedule.h"
#include "common/protocol/step_plan.h"

namespace shoal::ps {
namespace {

bool DifferMuch(double a, double b) { return std::abs(a - b) > 0.1 * std::max(a, b); }

}  // namespace

std::optional<std::string> DescribeRateJump(const Index& checkpoint,
                                            const OptimizerConfig& optimizer, int64_t total_steps) {
  const int64_t step = checkpoint.commit.position.step;
  const absl::StatusOr<StepPlan> plan =
      StepPlan::Create(checkpoint.config, checkpoint.manifest.train_samples);
  if (!plan.ok() || plan->total_steps() == total_steps || step >= total_steps) return std::nullopt;
  const double before = LearningRate(checkpoint.config.optimizer, step, plan->total_steps());
  const double after = LearningRate(optimizer, step + 1, total_steps);
  // A steep warm-up changes the rate in any case, and another optimizer.lr is no surprise.
  const bool length_matters = DifferMuch(LearningRate(optimizer, step, plan->total_steps()),
                                         LearningRate(optimizer, step, total_steps));
  if (!length_matters || !DifferMuch(before, after)) return std::nullopt;
  return absl::StrFormat(
      "the learning rate will %s from %.3g to %.3g at step %d, because its schedule now spans %d "
      "steps rather than %d; for one smooth schedule, train anew in another output_dir",
      after > before ? "jump" : "drop", before, after, step + 1, total_steps, plan->total_steps());
}

}  // namespace shoal::ps
