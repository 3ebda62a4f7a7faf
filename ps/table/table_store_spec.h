#ifndef PS_TABLE_TABLE_STORE_SPEC_H_
#define PS_TABLE_TABLE_STORE_SPEC_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/config/tables_config.h"
#include "common/tensors/table_spec.h"

namespace shoal::ps {

// A job's tables, as every copy of every shard stores them.
struct TableStoreSpec {
  // A measure of the work on `rows` rows of a table. Finding a row costs about as much as going
  // over 64 of its values.
  int64_t Work(size_t table, int64_t rows) const { return rows * (64 + tables[table].width); }
  // Starting a thread costs about a fifth of the least work that is given to one.
  int ThreadsFor(int64_t work) const {
    return static_cast<int>(std::min<int64_t>(threads, work >> 20));
  }

  std::vector<TableSpec> tables;
  TableOptimizer optimizer = TableOptimizer::kSparseAdam;
  int64_t seed = 0;  // See InitialRows.
  int threads = 1;   // No result depends on this.
};

}  // namespace shoal::ps

#endif  // PS_TABLE_TABLE_STORE_SPEC_H_
