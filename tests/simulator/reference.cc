#include "tests/simulator/reference.h"

#include <tuple>

#include "common/optimizer/host_update.h"
#include "common/optimizer/optimizer.h"
#include "ps/coordinator/decision.h"

namespace shoal::simulator {

bool Version::Has(const ChunkLayout& layout, int chunk, absl::Span<const float> state) const {
  std::vector<float> expected;
  for (const auto* array : {&weights, &first_moment, &second_moment}) {
    const auto first = array->begin() + layout.Offset(chunk);
    expected.insert(expected.end(), first, first + layout.Size(chunk));
    if (layout.frozen().Contains(chunk)) break;
  }
  return SameBits(expected, state);
}

bool SameDecision(const Commit& a, const Commit& b) {
  auto fields = [](const Commit& commit) {
    const Position& position = commit.position;
    return std::tuple(position.step, position.updates, position.skipped_in_a_row, position.samples,
                      commit.apply, commit.gradient_scale, commit.lr, commit.trust_ratios);
  };
  return fields(a) == fields(b);
}

Version FirstVersion(const ToyModel& model) {
  const std::vector<float> zeros(model.manifest().parameters.total_size());
  return {{}, model.InitialWeights(), zeros, zeros};
}

Version NextVersion(const Config& config, const ToyModel& model, const Version& before,
                    const Tally& tally, absl::Span<const float> sum, int64_t oldest_read) {
  const ChunkLayout& layout = model.layout();
  ShardSum summary{{}, oldest_read};
  for (int chunk = 0; chunk < layout.trained().end; ++chunk) {
    summary.squared_norms.push_back(
        SquaredNorm(sum.subspan(layout.Offset(chunk), layout.Size(chunk))));
  }
  const Position& position = before.record.commit.position;
  Version after = before;
  after.record = ps::Decide(config, model.plan().total_steps(), position,
                            model.plan().StepSize(position.step + 1), tally, {summary});
  Commit& commit = after.record.commit;
  if (!commit.apply) return after;

  const ParameterList& parameters = model.manifest().parameters;
  const Optimizer optimizer = *Optimizer::Create(config, parameters);
  auto from = [&](int64_t at) -> HostArrays<const float> {
    return {&before.weights[at], &before.first_moment[at], &before.second_moment[at]};
  };
  std::vector<TensorNorms>& norms = summary.tensor_norms.emplace();
  for (int chunk = 0; chunk < layout.trained().end; ++chunk) {
    const int64_t at = layout.Offset(chunk);
    for (const TensorNorms& part : MeasureRange(optimizer.PlanMeasurement(commit), chunk, at,
                                                sum.subspan(at, layout.Size(chunk)), from(at))) {
      norms.push_back(part);
    }
  }
  ps::AddTrustRatios(config, parameters, {summary}, commit);
  const int64_t at = layout.Offset(0);  // The frozen tensor comes first.
  UpdateRange(optimizer.Plan(commit), at, sum.subspan(at), from(at),
              {&after.weights[at], &after.first_moment[at], &after.second_moment[at]});
  return after;
}

std::vector<Version> ReferenceRun(Config config, const ToyModel& model) {
  config.cluster = {};
  std::vector<Version> versions = {FirstVersion(model)};
  for (int64_t step = 1; step <= model.plan().total_steps(); ++step) {
    const int64_t size = model.plan().StepSize(step);
    const ToyModel::Result result =
        model.Compute({0, LeaseKind::kTrain, step, 0, size, size}, versions.back().weights);
    versions.push_back(
        NextVersion(config, model, versions.back(), result.tally, result.values, step - 1));
  }
  return versions;
}

}  // namespace shoal::simulator
