// Philox for one counter in each lane of a vector. This file is included once for each instruction
// set, after hwy/foreach_target.h.
#if defined(COMMON_BASE_SIMD_PHILOX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COMMON_BASE_SIMD_PHILOX_INL_H_
#undef COMMON_BASE_SIMD_PHILOX_INL_H_
#else
#define COMMON_BASE_SIMD_PHILOX_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "common/base/philox.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;

// Each lane holds a word of Philox in its low 32 bits. The high ones may be anything.
using PhiloxLanes = hn::ScalableTag<uint64_t>;

// Replaces the four words of each lane's counter with those of its block.
HWY_INLINE void PhiloxInLanes(PhiloxKey key, hn::Vec<PhiloxLanes>& word0,
                              hn::Vec<PhiloxLanes>& word1, hn::Vec<PhiloxLanes>& word2,
                              hn::Vec<PhiloxLanes>& word3) {
  const PhiloxLanes d;
  const hn::RepartitionToNarrow<PhiloxLanes> halves;
  auto key0 = hn::Set(d, key[0]);
  auto key1 = hn::Set(d, key[1]);
  HWY_UNROLL(10)
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const auto product0 =
        hn::MulEven(hn::BitCast(halves, word0), hn::Set(halves, kPhiloxMultiplier0));
    const auto product1 =
        hn::MulEven(hn::BitCast(halves, word2), hn::Set(halves, kPhiloxMultiplier1));
    word0 = hn::Xor3(hn::ShiftRight<32>(product1), word1, key0);
    word2 = hn::Xor3(hn::ShiftRight<32>(product0), word3, key1);
    word1 = product1;
    word3 = product0;
    key0 = hn::Add(key0, hn::Set(d, kPhiloxKeyStep0));
    key1 = hn::Add(key1, hn::Set(d, kPhiloxKeyStep1));
  }
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // COMMON_BASE_SIMD_PHILOX_INL_H_
