#include "common/optimizer/optimizer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/earlier_release.h"
#include "common/tensors/name_pattern.h"

namespace shoal {
namespace {

constexpr double kAdagradEps = 1e-10;        // The default of torch.optim.Adagrad.
constexpr double kRowwiseAdagradEps = 1e-8;  // The default of FBGEMM.

// What a group has been found to apply to.
struct GroupReach {
  bool any_tensor = false;
  bool any_table = false;
  bool trained = false;
  bool decaying_tensor = false;
};

absl::Status CheckGroupHasEffect(const Config& config, const ParameterGroup& group,
                                 GroupReach reach) {
  const auto refuse = [&](std::string_view what, std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(config.Place("optimizer.groups"), ": ", what,
                                                   Quoted(group.match), " has no effect, ", why));
  };
  // A run of an earlier release had its groups accepted when it began, and none had a clamp.
  if (BeganUnderEarlierRelease(config) && !group.clamp) return absl::OkStatus();
  if (!reach.any_tensor && !reach.any_table) {
    return refuse("the group ",
                  "because a tensor belongs to the first group that matches it, and "
                  "earlier groups match all of its tensors; put it before them");
  }
  if (group.clamp && !reach.trained) {
    return refuse("the clamp of ", "because its tensors are frozen or are buffers; remove it");
  }
  if (group.weight_decay > 0 && !reach.any_tensor) {
    return refuse("the weight_decay of ",
                  "because the group has only tables, whose rows never decay; remove it");
  }
  if (group.weight_decay > 0 && !reach.decaying_tensor) {
    return refuse("the weight_decay of ",
                  "because optimizer.no_decay, by default the biases and "
                  "the weights of norms, covers its tensors; set optimizer.no_decay without them");
  }
  return absl::OkStatus();
}

std::optional<std::array<float, 2>> AsFloats(const std::optional<std::array<double, 2>>& clamp) {
  if (!clamp) return std::nullopt;
  return std::array{static_cast<float>(clamp->front()), static_cast<float>(clamp->back())};
}

Idleness IdlenessOf(const Commit& commit, size_t index) {
  const auto tensor = static_cast<int>(index);
  const auto found = std::ranges::lower_bound(commit.idle, tensor, {}, &Idleness::tensor);
  return found != commit.idle.end() && found->tensor == tensor ? *found : Idleness{tensor};
}

}  // namespace

absl::StatusOr<Optimizer> Optimizer::Create(const Config& config, const ParameterList& parameters) {
  const OptimizerConfig& settings = config.optimizer;
  const std::vector<Parameter>& tensors = parameters.tensors();
  for (const std::string& pattern : settings.no_decay.value_or(std::vector<std::string>())) {
    RETURN_IF_ERROR(CheckPattern(pattern, config.Place("optimizer.no_decay"), parameters));
  }
  for (const ParameterGroup& group : settings.groups) {
    RETURN_IF_ERROR(CheckPattern(group.match, config.Place("optimizer.groups"), parameters));
  }

  Optimizer optimizer;
  optimizer.config_ = settings;
  optimizer.average_momentum_ = static_cast<float>(config.model.batch_norm_momentum);
  std::vector<GroupReach> reaches(settings.groups.size());
  for (const Parameter& tensor : tensors) {
    auto matches = [&](const std::string& pattern) { return Matches(pattern, tensor); };
    const bool decays =
        settings.no_decay ? std::ranges::none_of(*settings.no_decay, matches) : tensor.decays;
    const auto found = std::ranges::find_if(settings.groups, matches, &ParameterGroup::match);
    const ParameterGroup group = found == settings.groups.end() ? ParameterGroup() : *found;
    optimizer.tensors_.push_back({tensor.offset + tensor.size, group.lr_scale,
                                  decays ? group.weight_decay.value_or(settings.weight_decay) : 0,
                                  decays, tensor.update, group.clamp});
    if (found == settings.groups.end()) continue;
    GroupReach& reach = reaches[found - settings.groups.begin()];
    reach.any_tensor = true;
    reach.trained |= !tensor.frozen && !tensor.is_statistic();
    reach.decaying_tensor |= decays;
  }
  optimizer.table_optimizer_ = config.tables.OptimizerBeside(settings);
  optimizer.table_eps_ = config.tables.eps;
  for (const TableSpec& table : parameters.tables()) {
    const auto found = std::ranges::find_if(
        settings.groups, [&](const ParameterGroup& group) { return Matches(group.match, table); });
    const ParameterGroup group = found == settings.groups.end() ? ParameterGroup() : *found;
    optimizer.tables_.push_back({group.lr_scale, table.frozen, group.clamp});
    if (found == settings.groups.end()) continue;
    GroupReach& reach = reaches[found - settings.groups.begin()];
    reach.any_table = true;
    reach.trained |= !table.frozen;
  }
  for (size_t i = 0; i < reaches.size(); ++i) {
    RETURN_IF_ERROR(CheckGroupHasEffect(config, settings.groups[i], reaches[i]));
  }
  return optimizer;
}

double Optimizer::BiasCorrection(const Commit& commit, size_t index, double beta) const {
  const int64_t updates = commit.position.updates - IdlenessOf(commit, index).missed_updates;
  return config_.bias_correction ? 1 - std::pow(beta, updates) : 1;
}

AdamwCoefficients Optimizer::Adamw(const Commit& commit, double lr, size_t index) const {
  const Tensor& tensor = tensors_[index];
  const auto [beta1, beta2] = config_.betas;
  auto correction = [&](double beta) { return BiasCorrection(commit, index, beta); };
  return {.gradient_scale = static_cast<float>(commit.gradient_scale),
          .decay = static_cast<float>(1 - lr * tensor.weight_decay),
          .one_minus_beta1 = static_cast<float>(1 - beta1),
          .beta2 = static_cast<float>(beta2),
          .one_minus_beta2 = static_cast<float>(1 - beta2),
          .step_size = static_cast<float>(lr / correction(beta1)),
          .root_factor = static_cast<float>(1 / std::sqrt(correction(beta2))),
          .eps = static_cast<float>(config_.eps),
          .weight_decay = static_cast<float>(tensor.weight_decay)};
}

TensorUpdate Optimizer::PlanTensor(const Commit& commit, size_t index) const {
  const Tensor& tensor = tensors_[index];
  if (tensor.update == UpdateRule::kAdd) return {tensor.end, StatisticCoefficients{1, 1}};
  if (tensor.update == UpdateRule::kMovingAverage) {
    return {tensor.end, StatisticCoefficients{1 - average_momentum_, average_momentum_}};
  }
  TensorUpdate update{tensor.end, NoUpdate(), AsFloats(tensor.clamp)};
  if (IdlenessOf(commit, index).now) return update;
  const double trust = index < commit.trust_ratios.size() ? commit.trust_ratios[index] : 1;
  const double lr = commit.lr * tensor.lr_scale * trust;
  switch (config_.type) {
    case OptimizerType::kAdamw:
    case OptimizerType::kLamb:
      update.rule = Adamw(commit, lr, index);
      break;
    case OptimizerType::kSgd:
      update.rule = SgdCoefficients{.gradient_scale = static_cast<float>(commit.gradient_scale),
                                    .weight_decay = static_cast<float>(tensor.weight_decay),
                                    .momentum = static_cast<float>(config_.momentum),
                                    .nesterov = config_.nesterov,
                                    .lr = static_cast<float>(lr)};
  }
  return update;
}

UpdatePlan Optimizer::Plan(const Commit& commit) const {
  UpdatePlan plan(tensors_.size());
  for (size_t index = 0; index < plan.size(); ++index) plan[index] = PlanTensor(commit, index);
  return plan;
}

RowRule Optimizer::PlanRowRule(const Commit& commit, size_t table) const {
  const size_t index = tensors_.size() + table;
  if (!commit.apply || tables_[table].frozen || IdlenessOf(commit, index).now) return NoUpdate();
  const double lr = commit.table_lr * tables_[table].lr_scale;
  const auto eps_or = [&](double eps) { return static_cast<float>(table_eps_.value_or(eps)); };
  switch (table_optimizer_) {
    case TableOptimizer::kSparseAdam: {
      const auto [beta1, beta2] = config_.betas;
      return SparseAdamCoefficients{
          .one_minus_beta1 = static_cast<float>(1 - beta1),
          .one_minus_beta2 = static_cast<float>(1 - beta2),
          .step_size = static_cast<float>(lr * std::sqrt(BiasCorrection(commit, index, beta2)) /
                                          BiasCorrection(commit, index, beta1)),
          .eps = eps_or(config_.eps)};
    }
    case TableOptimizer::kAdagrad:
      return AdagradCoefficients{static_cast<float>(lr), eps_or(kAdagradEps)};
    case TableOptimizer::kRowwiseAdagrad:
      return RowwiseAdagradCoefficients{static_cast<float>(lr), eps_or(kRowwiseAdagradEps)};
    case TableOptimizer::kSgd:
      break;
  }
  return RowSgdCoefficients{static_cast<float>(lr)};
}

RowPlan Optimizer::PlanRows(const Commit& commit) const {
  RowPlan plan(tables_.size());
  for (size_t table = 0; table < plan.size(); ++table) {
    plan[table] = {PlanRowRule(commit, table), static_cast<float>(commit.gradient_scale),
                   AsFloats(tables_[table].clamp)};
  }
  return plan;
}

UpdatePlan Optimizer::PlanMeasurement(const Commit& proposal) const {
  UpdatePlan plan(tensors_.size());
  for (size_t index = 0; index < plan.size(); ++index) {
    const Tensor& tensor = tensors_[index];
    plan[index].end = tensor.end;
    if (tensor.update != UpdateRule::kOptimizer) continue;
    if (!tensor.decays || IdlenessOf(proposal, index).now) continue;
    plan[index].rule = Adamw(proposal, 1, index);
  }
  return plan;
}

std::vector<double> TrustRatios(std::vector<TensorNorms> parts, size_t tensors) {
  std::ranges::stable_sort(parts, {}, &TensorNorms::chunk);
  std::vector<TensorNorms> totals(tensors);
  for (const TensorNorms& part : parts) {
    if (static_cast<size_t>(part.tensor) >= tensors) continue;
    totals[part.tensor].weights += part.weights;
    totals[part.tensor].direction += part.direction;
  }
  std::vector<double> ratios(tensors);
  std::ranges::transform(totals, ratios.begin(), [](const TensorNorms& total) {
    const double ratio = std::sqrt(total.weights / total.direction);
    return std::isnormal(ratio) ? ratio : 1;
  });
  return ratios;
}

}  // namespace shoal
