#ifndef WORKER_TABLES_LOOKUP_KERNELS_H_
#define WORKER_TABLES_LOOKUP_KERNELS_H_

#include <cstdint>

#include "worker/tables/lookup.h"

namespace shoal::worker {

// A lookup whose ids have been given slots: see RowSlots. The functions below add in the order of
// the ids, and give the same bits with every instruction set.
struct SlottedLookup {
  const Lookup& lookup;
  const int32_t* slots;  // Each id has one slot.
  int32_t padding_slot;  // -1 if there is none.
  int width;
};

// Sets `out`, which is [outputs, width]. `rows` has the address of each slot's row.
void LookupForward(const SlottedLookup& input, const float* const* rows, float* out);

// Adds the gradient of each id's row to `sums`, which is [slots, width]. Padding gets none.
void LookupBackward(const SlottedLookup& input, const OutputGradient& gradient, float* sums);

// Sets the gradient of Lookup::weights, with neither `scale` nor `only_finite`.
void LookupWeightsBackward(const SlottedLookup& input, const float* const* rows,
                           const OutputGradient& gradient, float* weights_gradient);

// Rounds the rows `slots` of `sums` to fixed point, adds them to the same rows of `totals`, and
// sets them to 0. Returns false if a value's magnitude is not below `limit`; that value counts as
// 0.
bool MoveToFixedPoint(absl::Span<const int32_t> slots, int width, float limit, float* sums,
                      int64_t* totals);

}  // namespace shoal::worker

#endif  // WORKER_TABLES_LOOKUP_KERNELS_H_
