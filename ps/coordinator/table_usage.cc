#include "ps/coordinator/table_usage.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace shoal::ps {
namespace {

// Returns null unless the server in `slot` has told of each table in this term.
const std::vector<TableUsage>* UsageIn(const Context& context, int slot) {
  const auto server = context.roster.peers().find(context.placement->slots[slot]);
  if (server == context.roster.peers().end()) return nullptr;
  const ShardReport& report = server->second.report;
  const bool tells = report.placed_term == context.term &&
                     report.tables.size() == context.job->manifest.parameters.tables().size();
  return tells ? &report.tables : nullptr;
}

void AddTo(TableMetrics::Entry& entry, const TableUsage& usage) {
  entry.rows += usage.rows;
  entry.candidates += usage.candidates;
  entry.bytes += usage.bytes;
}

}  // namespace

TableMetrics MeasureTables(const Context& context) {
  TableMetrics metrics;
  if (!context.job) return metrics;
  for (const TableSpec& table : context.job->manifest.parameters.tables()) {
    metrics.tables.push_back({table.name});
  }
  if (metrics.tables.empty() || !context.placement) return metrics;
  for (int slot = 0; slot < std::ssize(context.placement->slots); ++slot) {
    metrics.shards.push_back({absl::StrCat(slot)});
    const std::vector<TableUsage>* usage = UsageIn(context, slot);
    for (size_t table = 0; usage != nullptr && table < usage->size(); ++table) {
      AddTo(metrics.tables[table], (*usage)[table]);
      AddTo(metrics.shards.back(), (*usage)[table]);
    }
  }
  return metrics;
}

ChunkRange SizedBuckets(const Context& context) {
  ChunkRange buckets = context.job->layout.buckets();
  const int shards = static_cast<int>(context.placement->slots.size());
  int64_t bytes = 0;
  int measured = 0;
  for (int slot = 0; slot < shards; ++slot) {
    const std::vector<TableUsage>* usage = UsageIn(context, slot);
    if (usage == nullptr) continue;
    // A copy that is still being filled would make the buckets look small.
    if (!context.roster.AllReached({context.placement->slots[slot]}, context.term, 0)) continue;
    for (const TableUsage& table : *usage) bytes += table.bytes;
    measured += buckets.CountOf(slot, shards);
  }
  if (measured > 0) {
    buckets.chunk_size = std::max<int64_t>(1, bytes / measured / int64_t{sizeof(float)});
  }
  return buckets;
}

}  // namespace shoal::ps
