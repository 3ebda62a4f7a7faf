#include "worker/client/row_puller.h"

#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "common/tables/row_forms.h"

namespace shoal::worker {
namespace {

size_t ValueBytes(const Payload& ids, absl::Span<const TableSpec> tables) {
  if (ids.size() == 0) return 0;
  const std::optional<RowBlock> block = RowBlock::Parse(ids, IdsForm(tables));
  CHECK(block.has_value());
  size_t bytes = 0;
  for (size_t table = 0; table < tables.size(); ++table) {
    bytes += block->sections()[table].size() * tables[table].width * sizeof(float);
  }
  return bytes;
}

}  // namespace

RowPuller::RowPuller(const ChunkLayout& layout, absl::Span<const TableSpec> tables, Request request,
                     Transfer transfer, absl::Duration now)
    : request_(std::move(request)), transfer_(std::move(transfer)), values_(request_.ids.size()) {
  const auto shards = static_cast<int>(request_.ids.size());
  for (int shard = 0; shard < shards; ++shard) {
    const size_t bytes = value_bytes_.emplace_back(ValueBytes(request_.ids[shard], tables));
    const bool always_asks = shard >= request_.always_asks_from && request_.ids[shard].size() > 0;
    if (bytes == 0 && !always_asks) continue;
    transfer_.Add(layout.RowsNumber(shard, shards), static_cast<int64_t>(bytes), now);
  }
}

int RowPuller::ShardOf(int chunk) const {
  return ChunkLayout::ShardOf(chunk, static_cast<int>(request_.ids.size()));
}

std::vector<PullRows> RowPuller::TakeDue(absl::Duration now) {
  std::vector<PullRows> due;
  for (const int chunk : transfer_.TakeDue(now)) {
    due.push_back({chunk, request_.serial, request_.oldest_version, request_.ids[ShardOf(chunk)]});
  }
  return due;
}

bool RowPuller::Take(const PulledRows& rows, absl::Duration now) {
  if (rows.serial != request_.serial || !transfer_.Awaits(rows.chunk)) return false;
  const int shard = ShardOf(rows.chunk);
  if (rows.version < request_.oldest_version || rows.values.size() != value_bytes_[shard]) {
    return false;
  }
  transfer_.Answer(rows.chunk, now);
  if (!cancelled_) values_[shard] = rows.values;
  return !cancelled_;
}

void RowPuller::Cancel() {
  cancelled_ = true;
  transfer_.Cancel();
  values_.clear();
}

}  // namespace shoal::worker
