#include "tests/simulator/reference_tables.h"

#include <utility>

#include "common/optimizer/row_kernels.h"

namespace shoal::simulator {

ReferenceTables::ReferenceTables(const Config& config, const ToyTables& tables)
    : tables_(&tables), optimizer_(config.tables.OptimizerBeside(config.optimizer)) {
  for (const auto& [key, values] : tables.given_rows()) rows_[key] = NewRow(key, values);
}

ReferenceTables::Row ReferenceTables::NewRow(const RowKey& key, std::vector<float> values) const {
  values.resize(values.size() + OptimizerFloats(SpecOf(key), optimizer_));
  return {std::move(values)};
}

std::vector<float> ReferenceTables::Read(const RowKey& key) const {
  const auto found = rows_.find(key);
  if (found == rows_.end()) return tables_->InitialRow(key);
  const std::vector<float>& floats = found->second.floats;
  return {floats.begin(), floats.begin() + SpecOf(key).width};
}

bool ReferenceTables::Admits(const RowKey& key, int64_t uses, int32_t step) {
  const TableSpec& table = SpecOf(key);
  if (!table.counts()) return true;
  CandidateRecord& candidate = candidates_[key];
  candidate = {static_cast<int32_t>(candidate.count + uses), table.expires() ? step : 0};
  if (candidate.count < table.min_count) return false;
  if (candidate.count > uses) ++changes_.admitted_rows;
  candidates_.erase(key);
  return true;
}

void ReferenceTables::Apply(const Optimizer& optimizer, const Commit& commit,
                            const RowGradients& sum) {
  changes_ = {};
  states_.clear();
  const auto step = static_cast<int32_t>(commit.position.step);
  if (commit.apply) Update(optimizer.PlanRows(commit), step, sum);
  Expire(step);
}

void ReferenceTables::Update(const RowPlan& plan, int32_t step, const RowGradients& sum) {
  for (const auto& [key, gradient] : sum) {
    if (!rows_.contains(key)) {
      if (!Admits(key, gradient.count, step)) continue;
      rows_[key] = NewRow(key, tables_->InitialRow(key));
    }
    Row& row = rows_[key];
    row.last_step = step;
    const std::vector<float> rounded = gradient.Rounded();
    UpdateRows(plan[key.table], SpecOf(key).width, {rounded.data()}, {row.floats.data()});
  }
}

void ReferenceTables::Expire(int64_t version) {
  auto expired = [&](const auto& entry) {
    const TableSpec& table = SpecOf(entry.first);
    return table.expires() && version - entry.second.last_step >= table.expire_after_steps;
  };
  changes_.expired_rows = static_cast<int>(std::erase_if(rows_, expired));
  changes_.expired_candidates = static_cast<int>(std::erase_if(candidates_, expired));
}

const Payload& ReferenceTables::State(int bucket) const {
  const auto [state, is_new] = states_.try_emplace(bucket);
  if (!is_new) return state->second;
  RowRecords records;
  for (const auto& [key, row] : rows_) {
    if (tables_->BucketOfRow(key) != bucket) continue;
    records[key] = BytesOf<float>(row.floats);
    if (SpecOf(key).expires()) AppendBytes(row.last_step, records[key]);
  }
  const auto tables = static_cast<int>(tables_->specs().size());
  for (const auto& [key, candidate] : candidates_) {
    if (tables_->BucketOfRow(key) != bucket) continue;
    AppendBytes(candidate, records[{tables + key.table, key.id}]);
  }
  return state->second = EncodeRecords(StateForm(tables_->specs(), optimizer_), records);
}

Payload ReferenceTables::Weights(int bucket) const {
  RowRecords records;
  for (const auto& [key, row] : rows_) {
    if (tables_->BucketOfRow(key) == bucket) records[key] = BytesOf<float>(Read(key));
  }
  return EncodeRecords(WeightsForm(tables_->specs()), records);
}

}  // namespace shoal::simulator
