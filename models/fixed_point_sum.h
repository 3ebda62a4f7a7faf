#ifndef MODELS_FIXED_POINT_SUM_H_
#define MODELS_FIXED_POINT_SUM_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace shoal {

// A sum of gradients over a group's devices, in the integers of common/tensors/fixed_point.h, so
// that order and grouping change no bit of it. Use it as Clear, any number of Add, Finish, and so
// on again. Clear and Add take their place among each device's operations, and may return before
// they ran.
class FixedPointSum {
 public:
  virtual ~FixedPointSum() = default;

  virtual void Clear() = 0;

  // Rounds each element of the summed range to the nearest unit, ties to even, and adds it.
  // `gradients[i]` is a whole flat space in the memory of device i, and the last devices may have
  // none. An element that is NaN or not below `limit` in magnitude is left out. `limit` is at most
  // FixedPointLimit of the number of gradients between Clear and Finish.
  virtual void Add(absl::Span<const float* const> gradients, float limit) = 0;

  // Waits for all devices, leaves the sum in values(), and says whether no element was left out.
  virtual absl::StatusOr<bool> Finish() = 0;

  // A whole flat space in host memory. Its summed range is good from Finish until the next Clear.
  virtual absl::Span<const int64_t> values() const = 0;
};

}  // namespace shoal

#endif  // MODELS_FIXED_POINT_SUM_H_
