#include "tests/simulator/reference.h"

#include <tuple>

#include "common/optimizer/host_update.h"
#include "common/optimizer/optimizer.h"
#include "common/optimizer/row_kernels.h"
#include "ps/coordinator/decision.h"

namespace shoal::simulator {

bool Version::Has(const ChunkLayout& layout, int chunk, const Payload& state) const {
  if (layout.buckets().Contains(chunk)) {
    return tables.State(chunk - layout.buckets().begin).bytes() == state.bytes();
  }
  std::vector<float> expected;
  for (const auto* array : {&weights, &first_moment, &second_moment}) {
    const auto first = array->begin() + layout.Offset(chunk);
    expected.insert(expected.end(), first, first + layout.Size(chunk));
    if (layout.frozen().Contains(chunk)) break;
  }
  return BytesOf<float>(expected) == state.bytes();
}

ToyModel::Result Version::Compute(const ToyModel& model, const Lease& lease) const {
  RowValues rows;
  for (const RowKey& key : model.RowsRead(lease)) rows[key] = tables.Read(key);
  return model.Compute(lease, weights, rows);
}

bool SameDecision(const Commit& a, const Commit& b) {
  auto fields = [](const Commit& commit) {
    const Position& position = commit.position;
    return std::tuple(position.step, position.updates, position.skipped_in_a_row, position.samples,
                      commit.apply, commit.gradient_scale, commit.lr, commit.trust_ratios,
                      commit.idle, commit.table_lr);
  };
  return fields(a) == fields(b);
}

Version FirstVersion(const Config& config, const ToyModel& model) {
  const std::vector<float> zeros(model.manifest().parameters.total_size());
  return {{}, model.InitialWeights(), zeros, zeros, {config, model.tables()}};
}

Version NextVersion(const Config& config, const ToyModel& model, const Version& before,
                    const Tally& tally, absl::Span<const float> sum, const RowGradients& row_sum,
                    int64_t oldest_read) {
  const ChunkLayout& layout = model.layout();
  ShardSum summary{{}, oldest_read};
  for (int chunk = 0; chunk < layout.trained().end; ++chunk) {
    summary.squared_norms.push_back(
        SquaredNorm(sum.subspan(layout.Offset(chunk), layout.Size(chunk))));
  }
  for (const auto& [key, gradient] : row_sum) {
    summary.row_norms +=
        SquaredRowNorms(gradient.Rounded(), model.tables().specs()[key.table].width);
  }
  const Position& position = before.record.commit.position;
  const int64_t step = position.step + 1;
  const int64_t size = model.plan().StepSize(step);
  Version after = before;
  after.record = ps::Decide(config, model.plan().total_steps(), position, size, tally, {summary});
  Commit& commit = after.record.commit;
  const std::vector<int> unused = model.UnusedTables({0, LeaseKind::kTrain, step, 0, size, size});
  commit.idle = ps::CountIdleness(before.record.commit, commit.apply ? unused : std::vector<int>());
  const ParameterList& parameters = model.manifest().parameters;
  const Optimizer optimizer = *Optimizer::Create(config, parameters);
  after.tables.Apply(optimizer, commit, row_sum);
  if (!commit.apply) return after;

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
  if (layout.trained().size() == 0) return after;
  const int64_t at = layout.Offset(0);  // The frozen tensor comes first.
  UpdateRange(optimizer.Plan(commit), at, sum.subspan(at), from(at),
              {&after.weights[at], &after.first_moment[at], &after.second_moment[at]});
  return after;
}

std::vector<Version> ReferenceRun(Config config, const ToyModel& model) {
  config.cluster = {};
  std::vector<Version> versions = {FirstVersion(config, model)};
  for (int64_t step = 1; step <= model.plan().total_steps(); ++step) {
    const int64_t size = model.plan().StepSize(step);
    const ToyModel::Result result =
        versions.back().Compute(model, {0, LeaseKind::kTrain, step, 0, size, size});
    versions.push_back(NextVersion(config, model, versions.back(), result.tally, result.values,
                                   result.rows, step - 1));
    versions.back().record.logged = result.scores.means;
  }
  return versions;
}

}  // namespace shoal::simulator
