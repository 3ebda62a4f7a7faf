#ifndef WORKER_TABLES_ROW_SUMS_H_
#define WORKER_TABLES_ROW_SUMS_H_

#include <hwy/aligned_allocator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/tensors/table_spec.h"
#include "worker/tables/lookup_kernels.h"

namespace shoal::worker {

// The gradients that a lease has summed for the rows of one table, by slot. In fixed point each
// micro-batch is summed in floats and then rounded, so its part does not depend on the lease.
class RowSums {
 public:
  RowSums(const TableSpec& table, bool fixed_point)
      : width_(table.width), counts_(table.counts()), fixed_point_(fixed_point) {}

  // Runs a lookup's backward pass, and counts its ids. All slots are below `slots`.
  void Add(const SlottedLookup& input, const OutputGradient& gradient, int32_t slots);
  // Ends a micro-batch. Returns false if a value does not fit in fixed point below `limit`.
  bool EndBatch(float limit);
  // Forgets all sums, and keeps their memory.
  void Clear();

  // Whether any backward pass has run, even one of no ids.
  bool reached() const { return reached_; }
  // No slot from this one on is touched.
  int32_t slots() const { return static_cast<int32_t>(uses_.size()); }
  bool IsTouched(int32_t slot) const { return uses_[slot] > 0; }
  // Writes a touched slot's record in GradientsForm. The last micro-batch must have ended.
  void WriteRecord(int32_t slot, std::byte* record) const;

 private:
  template <typename Number>
  void WriteNumbers(const Number* sums, int32_t slot, std::byte* record) const;

  int width_;
  bool counts_;
  bool fixed_point_;
  bool reached_ = false;
  std::vector<int64_t> uses_;       // How often each slot's id has come in the lease.
  hwy::AlignedVector<float> sums_;  // In fixed point, sums_ has only the micro-batch.

  // The rest serves only fixed point.
  hwy::AlignedVector<int64_t> totals_;
  std::vector<int32_t> batch_slots_;  // The slots that the micro-batch has touched.
  std::vector<bool> in_batch_;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_ROW_SUMS_H_
