#include "ps/coordinator/decision.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "common/optimizer/optimizer.h"
#include "common/optimizer/schedule.h"

namespace shoal::ps {
namespace {

constexpr double kClipEpsilon = 1e-6;  // PyTorch's clip_grad_norm_ adds the same.

// Adds in the order of the chunks, and the rows exactly, so the number of shards does not matter.
double TotalSquaredNorm(absl::Span<const ShardSum> sums) {
  double total = 0;
  for (size_t index = 0; index < sums[0].squared_norms.size(); ++index) {
    for (const ShardSum& sum : sums) {
      if (index < sum.squared_norms.size()) total += sum.squared_norms[index];
    }
  }
  ExactSum rows;
  for (const ShardSum& sum : sums) rows += sum.row_norms;
  return total + rows.value();
}

// tables.lr under the job's schedule, whose floor is the same share of it as of optimizer.lr.
double TableRate(const Config& config, int64_t step, int64_t total_steps) {
  OptimizerConfig scaled = config.optimizer;
  if (config.tables.lr) {
    scaled.lr_end = scaled.lr > 0 ? FinalRate(scaled) / scaled.lr * *config.tables.lr : 0;
    scaled.lr = *config.tables.lr;
  }
  return LearningRate(scaled, step, total_steps);
}

// Moves the scale in `position` on past a step that was computed with `used`. True if the step
// overflowed, and a lower scale may cure that.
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

}  // namespace

double LossScaleAt(const Config& config, const Position& position) {
  if (config.train.precision != Precision::kFp16) return 1;
  return position.loss_scale > 0 ? position.loss_scale : config.train.loss_scale;
}

StepRecord Decide(const Config& config, int64_t total_steps, const Position& position,
                  int64_t samples, const Tally& tally, absl::Span<const ShardSum> sums,
                  double loss_scale) {
  const auto count = static_cast<double>(tally.count);
  StepRecord record{.commit = {position},
                    .loss = tally.mean_loss(),
                    .grad_norm = std::sqrt(TotalSquaredNorm(sums)) / count,
                    .samples = samples,
                    .loss_scale = loss_scale};
  for (const ShardSum& sum : sums) {
    record.staleness = std::max(record.staleness, position.step - sum.oldest_read);
  }

  Commit& commit = record.commit;
  ++commit.position.step;
  record.empty = tally.count == 0;
  if (record.empty) {
    commit.apply = false;
    return record;
  }
  commit.apply = std::isfinite(record.loss) && std::isfinite(record.grad_norm);
  record.overflowed = UpdateLossScale(config, loss_scale, commit.apply, commit.position);
  if (!commit.apply) {
    if (record.overflowed) return record;
    ++commit.position.skipped_in_a_row;
    ++commit.position.non_finite_steps;
    return record;
  }
  ++commit.position.updates;
  commit.position.skipped_in_a_row = 0;
  commit.position.samples += samples;
  const double limit = config.optimizer.clip_norm;
  const double clip = limit > 0 ? std::min(1.0, limit / (record.grad_norm + kClipEpsilon)) : 1;
  commit.gradient_scale = clip / count;
  commit.lr = LearningRate(config.optimizer, commit.position.step, total_steps);
  commit.table_lr = TableRate(config, commit.position.step, total_steps);
  if (config.cluster.scale_lr_by_staleness) {
    commit.lr /= static_cast<double>(1 + record.staleness);
    commit.table_lr /= static_cast<double>(1 + record.staleness);
  }
  return record;
}

std::vector<Idleness> CountIdleness(const Commit& before, absl::Span<const int> unused) {
  std::map<int, Idleness> by_tensor;
  for (const Idleness& idle : before.idle) {
    by_tensor[idle.tensor] = {idle.tensor, idle.missed_updates};
  }
  for (const int tensor : unused) {
    Idleness& idle = by_tensor[tensor];
    idle = {tensor, idle.missed_updates + 1, /*now=*/true};
  }
  std::vector<Idleness> all;
  all.reserve(by_tensor.size());
  for (const auto& [tensor, idle] : by_tensor) all.push_back(idle);
  return all;
}

bool AddTrustRatios(const Config& config, const ParameterList& parameters,
                    absl::Span<const ShardSum> sums, Commit& commit) {
  if (config.optimizer.type != OptimizerType::kLamb || !commit.apply) return true;
  std::vector<TensorNorms> parts;
  for (const ShardSum& sum : sums) {
    if (!sum.tensor_norms) return false;
    parts.insert(parts.end(), sum.tensor_norms->begin(), sum.tensor_norms->end());
  }
  commit.trust_ratios = TrustRatios(std::move(parts), parameters.tensors().size());
  return true;
}

}  // namespace shoal::ps
