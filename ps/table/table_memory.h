#ifndef PS_TABLE_TABLE_MEMORY_H_
#define PS_TABLE_TABLE_MEMORY_H_

#include <cstdint>

namespace shoal::ps {

// The memory that the tables take in one copy of a shard, or in all of a server's copies.
struct TableMemory {
  TableMemory& operator+=(const TableMemory& other) {
    stored_bytes += other.stored_bytes;
    held_bytes += other.held_bytes;
    sum_bytes += other.sum_bytes;
    buckets += other.buckets;
    filled_buckets += other.filled_buckets;
    return *this;
  }

  int64_t stored_bytes = 0;  // Rows and candidates.
  int64_t held_bytes = 0;    // Their old state and the changed ids, for checkpoints.
  int64_t sum_bytes = 0;     // The sums of steps.
  int buckets = 0;
  int filled_buckets = 0;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_TABLE_MEMORY_H_
