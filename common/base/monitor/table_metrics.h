// What a job's servers store of its embedding tables, for whoever watches the job. Thread-safe.
#ifndef COMMON_BASE_MONITOR_TABLE_METRICS_H_
#define COMMON_BASE_MONITOR_TABLE_METRICS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace shoal {

// Second copies count in neither list.
struct TableMetrics {
  struct Entry {
    std::string name;  // A table's name, which may be any bytes, or a shard's number.
    int64_t rows = 0;
    int64_t candidates = 0;
    int64_t bytes = 0;
  };

  std::vector<Entry> tables;  // Each table, over all shards.
  std::vector<Entry> shards;  // Each shard, over all tables.
};

void SetTableMetrics(TableMetrics metrics);
TableMetrics ReadTableMetrics();

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_TABLE_METRICS_H_
