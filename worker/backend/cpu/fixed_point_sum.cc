#include "worker/backend/cpu/fixed_point_sum.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "common/base/status_macros.h"
#include "common/tensors/fixed_point.h"
#include "worker/backend/cpu/memory.h"
#include "worker/backend/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/fixed_point_sum.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Takes whole vectors from `at` on, and returns whether it left out no element.
template <typename Integers>
HWY_INLINE bool AddVectors(Integers integers, int64_t& at, int64_t end, const float* x, float limit,
                           int64_t* sums) {
  const hn::Rebind<float, Integers> floats;
  const auto lanes = static_cast<int64_t>(hn::Lanes(integers));
  auto all_fit = hn::FirstN(floats, lanes);
  int64_t i = at;
  for (; i + lanes <= end; i += lanes) {
    const auto value = hn::LoadU(floats, x + i);
    const auto fits = hn::Lt(hn::Abs(value), hn::Set(floats, limit));
    all_fit = hn::And(all_fit, fits);
    const auto units = hn::Round(
        hn::Mul(hn::IfThenElseZero(fits, value), hn::Set(floats, kFixedPointUnitsPerOne)));
    hn::StoreU(hn::Add(hn::LoadU(integers, sums + i), hn::PromoteInRangeTo(integers, units)),
               integers, sums + i);
  }
  at = i;
  return hn::AllTrue(floats, all_fit);
}

bool AddRoundedKernel(int64_t begin, int64_t end, const float* x, float limit, int64_t* sums) {
  const bool body_fits = AddVectors(hn::ScalableTag<int64_t>(), begin, end, x, limit, sums);
  const bool tail_fits = AddVectors(hn::CappedTag<int64_t, 1>(), begin, end, x, limit, sums);
  return body_fits && tail_fits;
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {
namespace {

HWY_EXPORT(AddRoundedKernel);

class Sum final : public FixedPointSum {
 public:
  Sum(DeviceMemory memory, size_t count, FlatRange summed, int threads)
      : memory_(std::move(memory)),
        sums_(reinterpret_cast<int64_t*>(memory_.get()), count),
        summed_(summed),
        threads_(threads) {}

  void Clear() override {
    stale_ = true;
    all_fit_ = true;
  }

  void Add(absl::Span<const float* const> gradients, float limit) override {
    const int64_t count = summed_.size();
    threads_.Split(count, kBlock, count, [&](int64_t begin, int64_t end) {
      for (int64_t first = summed_.begin + begin; first < summed_.begin + end; first += kBlock) {
        const int64_t last = std::min(first + kBlock, summed_.begin + end);
        if (stale_) std::fill(sums_.data() + first, sums_.data() + last, 0);
        for (const float* gradient : gradients) {
          if (!HWY_DYNAMIC_DISPATCH(AddRoundedKernel)(first, last, gradient, limit, sums_.data())) {
            all_fit_ = false;
          }
        }
      }
    });
    stale_ = false;
  }

  absl::StatusOr<bool> Finish() override {
    if (stale_) Add({}, 0);
    return all_fit_.load();
  }

  absl::Span<const int64_t> values() const override { return sums_; }

 private:
  // A block of sums stays in the cache while it is zeroed and every gradient is added to it.
  static constexpr int64_t kBlock = 2048;

  DeviceMemory memory_;
  absl::Span<int64_t> sums_;
  FlatRange summed_;
  Threads threads_;
  bool stale_ = true;  // The sums have yet to be zeroed.
  std::atomic<bool> all_fit_ = true;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count, FlatRange summed,
                                                                 int threads, std::byte* lent) {
  ASSIGN_OR_RETURN(DeviceMemory memory, BorrowOrAllocate(lent, count * sizeof(int64_t)));
  return std::make_unique<Sum>(std::move(memory), count, summed, threads);
}

}  // namespace shoal::cpu
#endif  // HWY_ONCE
