// Permutation::At for many positions at once, one in each lane of a vector. A position takes some
// hundred rounds of Philox, which one by one would be a large part of a recommender's step.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>
#include <utility>

#include "common/protocol/step_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/protocol/step_plan_shuffle.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/base/simd/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

// Runs Permutation's Feistel network once over numbers of two halves of `half` bits.
void RunFeistelNetwork(PhiloxKey key, uint32_t variant, int half, uint64_t* numbers, size_t count) {
  constexpr int kFeistelRounds = 8;
  const PhiloxLanes d;
  const auto mask = hn::Set(d, (uint64_t{1} << half) - 1);
  // The inner loop's iterations are independent, so the processor overlaps their long chains.
  for (int round = 0; round < kFeistelRounds; ++round) {
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const auto number = hn::LoadN(d, numbers + i, count - i);
      const auto right = hn::And(number, mask);
      auto word0 = right;
      auto word1 = hn::Set(d, round);
      auto word2 = hn::Set(d, variant);
      auto word3 = hn::Zero(d);
      PhiloxInLanes(key, word0, word1, word2, word3);
      const auto mixed = hn::Xor(hn::ShiftRightSame(number, half), hn::And(word0, mask));
      hn::StoreN(hn::Or(hn::ShiftLeftSame(right, half), mixed), d, numbers + i, count - i);
    }
  }
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(RunFeistelNetwork);

void StepPlan::Shuffle(int64_t epoch, std::vector<int64_t>& positions) const {
  const auto size = static_cast<uint64_t>(samples_);
  const int half = std::max<int>(3, (std::bit_width(size - 1) + 1) / 2);
  // The numbers that are not below the size yet, and their places in `positions`.
  std::vector<uint64_t> numbers(positions.begin(), positions.end());
  std::vector<size_t> places(positions.size());
  std::iota(places.begin(), places.end(), 0);
  for (size_t count = numbers.size(); count > 0;) {
    HWY_DYNAMIC_DISPATCH(RunFeistelNetwork)(key_, static_cast<uint32_t>(epoch), half,
                                            numbers.data(), count);
    size_t left = 0;
    for (size_t i = 0; i < count; ++i) {
      positions[places[i]] = static_cast<int64_t>(numbers[i]);
      numbers[left] = numbers[i];
      places[left] = places[i];
      left += numbers[i] >= size ? 1 : 0;
    }
    count = left;
  }
}

}  // namespace shoal
#endif  // HWY_ONCE
