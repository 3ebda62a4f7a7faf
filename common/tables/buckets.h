// Ids hash into buckets, which are to tables what chunks are to the flat space: the unit that is
// placed, copied and saved. A bucket has its ids' rows of all tables.
#ifndef COMMON_TABLES_BUCKETS_H_
#define COMMON_TABLES_BUCKETS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "common/tensors/table_spec.h"

namespace shoal {

// Returns a number below `buckets`. Checkpoints are sorted by it, so it must never change. The hash
// is the last step of SplitMix64.
constexpr int BucketOf(int64_t id, int buckets) {
  auto bits = static_cast<uint64_t>(id);
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<int>((bits >> 32) * static_cast<uint64_t>(buckets) >> 32);
}

// The number of buckets for a model with these tables. It follows the model alone, never the
// cluster, and a resumed run must arrive at the same number, so this too must never change.
int BucketsFor(absl::Span<const TableSpec> tables);

}  // namespace shoal

#endif  // COMMON_TABLES_BUCKETS_H_
