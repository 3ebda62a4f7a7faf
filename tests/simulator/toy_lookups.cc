#include "tests/simulator/toy_lookups.h"

#include <algorithm>
#include <utility>

#include "common/tables/row_forms.h"

namespace shoal::simulator {

void ToyLookups::Begin(const Lease& lease, int64_t grain) {
  pulls_.clear();
  rows_.clear();
  requested_ = false;
  ended_pulls_ = 0;
  if (model_.tables().specs().empty()) return;
  for (Lease batch = lease; batch.begin < lease.end; batch.begin += grain) {
    batch.end = std::min(batch.begin + grain, lease.end);
    std::vector<RowKey> lacking;
    for (const RowKey& key : model_.RowsRead(batch)) {
      if (rows_.try_emplace(key).second) lacking.push_back(key);
    }
    if (!lacking.empty()) pulls_.push_back(std::move(lacking));
  }
}

int ToyLookups::ShardOf(const RowKey& key) const { return model_.ShardOfRow(key, node_.shards()); }

void ToyLookups::Request() {
  std::vector<RowRecords> by_shard(node_.shards());
  for (const RowKey& key : pulls_.front()) by_shard[ShardOf(key)].try_emplace(key);
  std::vector<Payload> ids;
  ids.reserve(by_shard.size());
  for (const RowRecords& keys : by_shard) {
    ids.push_back(keys.empty() ? Payload() : EncodeRecords(IdsForm(model_.tables().specs()), keys));
  }
  requested_ = true;
  node_.RequestRows(std::move(ids));
}

PullProgress ToyLookups::Take() {
  const std::optional<std::vector<Payload>> answers = node_.TakeRows();
  if (!answers) return PullProgress::kWaiting;
  requested_ = false;
  if (answers->empty()) {
    world_.Count("tables: a lease is lost while it pulls rows");
    return PullProgress::kLost;
  }
  std::vector<size_t> taken(answers->size());
  for (const RowKey& key : pulls_.front()) {
    const int shard = ShardOf(key);
    const int width = model_.tables().specs()[key.table].width;
    const absl::Span<const float> row = (*answers)[shard].As<float>().subspan(taken[shard], width);
    rows_[key].assign(row.begin(), row.end());
    taken[shard] += width;
  }
  pulls_.pop_front();
  if (++ended_pulls_ == 2) world_.Count("tables: a lease pulls rows more than once");
  return PullProgress::kArrived;
}

void ToyLookups::SetGradients(const RowGradients& gradients, bool fixed_point) {
  std::vector<RowGradients> by_shard(node_.shards());
  for (const auto& entry : gradients) by_shard[ShardOf(entry.first)].insert(entry);
  std::vector<Payload> blocks;
  blocks.reserve(by_shard.size());
  for (const RowGradients& part : by_shard) {
    blocks.push_back(EncodeGradients(model_.tables().specs(), fixed_point, part));
  }
  node_.SetRowGradients(std::move(blocks));
}

}  // namespace shoal::simulator
