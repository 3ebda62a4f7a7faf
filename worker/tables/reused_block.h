#ifndef WORKER_TABLES_REUSED_BLOCK_H_
#define WORKER_TABLES_REUSED_BLOCK_H_

#include <cstdint>
#include <memory>

#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "worker/tables/high_water_mark.h"

namespace shoal::worker {

// Memory for a row block that each lease writes anew. A large block from the heap would be fresh
// pages each time, whose faults take several times as long as filling them.
class ReusedBlock {
 public:
  // Takes new memory if the last block is too small, or a payload still refers to it.
  RowBlockWriter Begin(const RowForm& form, absl::Span<const int64_t> counts) {
    const int64_t size = RowBlockBytes(form, counts) / int64_t{sizeof(int64_t)};
    mark_.Note(size);
    if (size > capacity_ || IsLent(words_)) {
      words_ = std::make_shared_for_overwrite<int64_t[]>(size + size / 4);
      capacity_ = size + size / 4;
    }
    return {form, counts, words_};
  }

  void EndLease() {
    if (mark_.EndLease()) *this = {};
  }

 private:
  std::shared_ptr<int64_t[]> words_;
  int64_t capacity_ = 0;  // The capacity is counted in words.
  HighWaterMark mark_;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_REUSED_BLOCK_H_
