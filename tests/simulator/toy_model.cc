#include "tests/simulator/toy_model.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/config/policy.h"
#include "common/tensors/fixed_point.h"

namespace shoal::simulator {
namespace {

constexpr auto kOne = static_cast<int64_t>(kFixedPointUnitsPerOne);

void AddLoss(uint64_t hash, Tally& tally) {
  tally += {static_cast<double>(hash % (1 << 20)) / 1024, 1};
}

// A term of a mean. Doubles would not add such terms to the same bits in another order.
Mean TermOf(uint64_t hash) {
  return {std::ldexp(static_cast<double>(hash % 1999) - 999, static_cast<int>(hash % 121) - 60), 1};
}

uint64_t MixRows(uint64_t hash, absl::Span<const RowKey> lookups, const RowValues& rows) {
  for (const RowKey& key : lookups) hash = Mix(hash + Digest(BytesOf<float>(rows.at(key))));
  return hash;
}

}  // namespace

ToyModel::ToyModel(const Scenario& scenario)
    : scenario_(scenario),
      plan_(StepPlan::Create(scenario.config, scenario.train_samples).value()),
      tables_(scenario) {
  const Config& config = scenario.config;
  const bool script = config.model.is_external();
  manifest_.train_samples = scenario.train_samples;
  manifest_.eval_samples = scenario.eval_samples;
  manifest_.eval_lease_rows = scenario.eval_lease_rows;
  manifest_.traits = {.fixed_micro_batch_size = FixesMicroBatches(config) ? LeaseGrain(config) : 0,
                      .supplies_data = script,
                      .answers_data_checks = script,
                      .evaluates_by_callback = script,
                      .collects_final_weights = script,
                      .evaluates_by_rows = script};
  if (scenario.frozen > 0) {
    manifest_.parameters.Add("frozen", {scenario.frozen}, /*decays=*/true);
    manifest_.parameters.Freeze(0);
  }
  if (scenario.parameters > 0) {
    manifest_.parameters.Add("weight", {scenario.parameters - 5}, /*decays=*/true);
    manifest_.parameters.Add("bias", {5}, /*decays=*/false);
  }
  manifest_.parameters.SetTables(scenario.tables, scenario.buckets);
  layout_ = ChunkLayout(manifest_.parameters);
}

std::vector<float> ToyModel::InitialWeights() const {
  Random random(scenario_.config.seed);
  std::vector<float> weights(manifest_.parameters.total_size());
  for (float& weight : weights) weight = static_cast<float>(random.Fraction() - 0.5);
  return weights;
}

std::set<RowKey> ToyModel::RowsRead(const Lease& lease) const {
  std::set<RowKey> keys;
  if (scenario_.tables.empty()) return keys;
  auto add = [&](int64_t step, int64_t sample) {
    for (const RowKey& key : tables_.Lookups(step, sample)) keys.insert(key);
  };
  if (lease.kind == LeaseKind::kEvaluate) {
    for (int64_t i = lease.begin; i < lease.end; ++i) add(0, i);
  } else if (lease.kind == LeaseKind::kTrain || lease.kind == LeaseKind::kCheck) {
    const int64_t step = lease.newest_version() + 1;
    for (const int64_t sample : plan_.Samples(step, lease.begin, lease.end)) add(step, sample);
  }
  return keys;
}

std::vector<int> ToyModel::UnusedTables(const Lease& lease) const {
  if (scenario_.tables.empty()) return {};
  std::vector<int> unused =
      tables_.Unused(lease.step, plan_.Samples(lease.step, lease.begin, lease.end));
  for (int& table : unused) table += static_cast<int>(manifest_.parameters.tensors().size());
  return unused;
}

ToyModel::Result ToyModel::Compute(const Lease& lease, absl::Span<const float> weights,
                                   const RowValues& rows) const {
  if (lease.kind == LeaseKind::kInitialize) return {.values = InitialWeights()};
  const uint64_t digest = Digest(BytesOf(weights));
  Result result;
  if (lease.kind == LeaseKind::kEvaluate) {
    result.scores.confusion = ConfusionMatrix::Of({"even", "odd"});
    for (int64_t i = lease.begin; i < lease.end; ++i) {
      const uint64_t hash = MixRows(Mix(digest + i), tables_.Lookups(0, i), rows);
      AddLoss(hash, result.tally);
      if (manifest_.traits.evaluates_by_rows) result.scores.means["loss"] += TermOf(hash);
      result.scores.actual.push_back(static_cast<float>(i));
      result.scores.predicted.push_back(static_cast<float>(hash % 1000));
      result.scores.confusion.Count(static_cast<int32_t>(i % 2), static_cast<int32_t>(hash % 2));
      result.scores.predictions += std::to_string(hash) + "\n";
    }
    return result;
  }

  std::vector<int64_t> sum(weights.size());
  const bool poisoned = lease.begin == 0 && (scenario_.poisoned_steps >> lease.step % 64 & 1) != 0;
  RowGradients first_rows;
  for (const int64_t sample : plan_.Samples(lease.step, lease.begin, lease.end)) {
    const std::vector<RowKey> lookups = tables_.Lookups(lease.step, sample);
    const uint64_t hash = MixRows(
        Mix((scenario_.sparse ? DigestFor(sample, weights) : digest) + sample), lookups, rows);
    AddLoss(hash, result.tally);
    if (manifest_.traits.supplies_data) {
      result.scores.means["sample"] += {static_cast<double>(sample), 1};
      if (sample % 3 == 0) result.scores.means["hash"] += TermOf(hash);
    }
    AddGradient(sample, hash, sum);
    tables_.AddGradient(sample, lookups, hash, result.rows);
    if (poisoned && result.tally.count == 1) first_rows = result.rows;
  }
  result.values.resize(sum.size());
  std::ranges::transform(sum, result.values.begin(), FromFixedPoint);
  if (scenario_.config.train.deterministic) result.fixed_point = std::move(sum);
  if (poisoned) Poison(lease.step, first_rows, result);
  return result;
}

void ToyModel::Poison(int64_t step, const RowGradients& first_rows, Result& result) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool in_gradient = !scenario_.config.train.deterministic && step % 2 == 1;
  if (in_gradient && !first_rows.empty()) {
    result.rows[first_rows.begin()->first].values.back() = kInfinity;
  } else if (in_gradient && scenario_.parameters > 0) {
    result.values.back() = kInfinity;
  } else {
    result.tally.loss_sum = kInfinity;
  }
}

bool ToyModel::Uses(int64_t sample, int64_t place_in_chunk) const {
  return !scenario_.sparse || place_in_chunk < kCounters ||
         place_in_chunk / kRowSize % kRowKinds == sample % kRowKinds;
}

std::vector<FlatRange> ToyModel::Unused(const Lease& lease) const {
  if (!scenario_.sparse || lease.kind != LeaseKind::kTrain) return {};
  return Unused(plan_.Samples(lease.step, lease.begin, lease.end));
}

std::vector<FlatRange> ToyModel::Unused(absl::Span<const int64_t> samples) const {
  std::vector<FlatRange> unused;
  // Not in the last chunk, whose last value may be poisoned.
  for (int chunk = 0; chunk + 1 < layout_.trained().end; ++chunk) {
    for (int64_t row = kCounters; row < layout_.Size(chunk); row += kRowSize) {
      if (std::ranges::any_of(samples, [&](int64_t sample) { return Uses(sample, row); })) continue;
      unused.push_back({layout_.Offset(chunk) + row, layout_.Offset(chunk) + row + kRowSize});
    }
  }
  return unused;
}

uint64_t ToyModel::DigestFor(int64_t sample, absl::Span<const float> weights) const {
  std::vector<float> read(weights.begin(), weights.end());
  ZeroRanges(Unused(absl::MakeConstSpan(&sample, 1)), read);
  return Digest(BytesOf(absl::MakeConstSpan(read)));
}

void ToyModel::AddGradient(int64_t sample, uint64_t hash, std::vector<int64_t>& sum) const {
  // Sixteenths add up exactly in fp32. A deterministic job gets more digits than fp32 has.
  const int64_t mask = scenario_.config.train.deterministic ? -1 : -(kOne / 16);
  for (int chunk = 0; chunk < layout_.trained().end; ++chunk) {
    int64_t* const values = &sum[layout_.Offset(chunk)];
    values[sample % kCounters] += kOne;
    for (int64_t i = kCounters; i < layout_.Size(chunk); ++i) {
      hash = hash * 6364136223846793005 + 1;
      if (Uses(sample, i)) values[i] += static_cast<int64_t>(hash) >> 22 & mask;
    }
  }
}

}  // namespace shoal::simulator
