#ifndef WORKER_TABLES_HIGH_WATER_MARK_H_
#define WORKER_TABLES_HIGH_WATER_MARK_H_

#include <algorithm>
#include <cstdint>
#include <utility>

namespace shoal::worker {

// Decides when buffers that are kept from lease to lease have been far too large for long enough.
class HighWaterMark {
 public:
  static constexpr int kPatience = 8;

  void Note(int64_t size) { in_lease_ = std::max(in_lease_, size); }

  // Returns whether the buffers should now be freed.
  bool EndLease() {
    const int64_t size = std::exchange(in_lease_, 0);
    mark_ = std::max(mark_, size);
    small_leases_ = 4 * size < mark_ ? small_leases_ + 1 : 0;
    if (small_leases_ < kPatience) return false;
    *this = {};
    return true;
  }

 private:
  int64_t mark_ = 0;
  int64_t in_lease_ = 0;
  int small_leases_ = 0;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_HIGH_WATER_MARK_H_
