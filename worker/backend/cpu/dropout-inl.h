// Dropout::Factor with one Philox block in each lane.
#if defined(WORKER_BACKEND_CPU_DROPOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WORKER_BACKEND_CPU_DROPOUT_INL_H_
#undef WORKER_BACKEND_CPU_DROPOUT_INL_H_
#else
#define WORKER_BACKEND_CPU_DROPOUT_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstdint>

#include "common/base/philox.h"
#include "models/dropout.h"
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {

using Words = hn::RebindToUnsigned<Floats>;
using WordVector = hn::Vec<Words>;

HWY_INLINE WordVector SplatWord(uint32_t value) { return hn::Set(Words(), value); }

// Writes each lane's block of Philox(key, {c0, c1, c2, c3}), one block after the other.
HWY_INLINE void StorePhilox(PhiloxKey key, WordVector c0, WordVector c1, WordVector c2,
                            WordVector c3, uint32_t* blocks) {
  const WordVector multiplier0 = SplatWord(kPhiloxMultiplier0);
  const WordVector multiplier1 = SplatWord(kPhiloxMultiplier1);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const WordVector next0 = hn::Xor3(hn::MulHigh(c2, multiplier1), c1, SplatWord(key[0]));
    const WordVector next2 = hn::Xor3(hn::MulHigh(c0, multiplier0), c3, SplatWord(key[1]));
    c1 = hn::Mul(c2, multiplier1);
    c3 = hn::Mul(c0, multiplier0);
    c0 = next0;
    c2 = next2;
    key = {key[0] + kPhiloxKeyStep0, key[1] + kPhiloxKeyStep1};
  }
  hn::StoreInterleaved4(c0, c1, c2, c3, Words(), blocks);
}

// y = x * Dropout::Factor for `rows` consecutive rows of one sample. If there are several,
// `columns` is a multiple of Dropout::kColumnsPerBlock. `y` may be `x`. Taking many short rows at
// once keeps all lanes busy.
HWY_INLINE void DropRows(const Dropout& dropout, uint32_t sample, uint32_t first_row, int rows,
                         int columns, const float* x, float* y) {
  static_assert(std::endian::native == std::endian::little, "a word's low half must come first");
  constexpr int kGroup = kLanes * Dropout::kColumnsPerBlock;
  const uint32_t blocks_per_row =
      (columns + Dropout::kColumnsPerBlock - 1) / Dropout::kColumnsPerBlock;
  const PhiloxBlock first = dropout.Counter(sample, first_row, 0);
  const Vector threshold = Splat(static_cast<float>(dropout.threshold()));
  const Vector scale = Splat(dropout.scale());
  const int64_t count = int64_t{rows} * columns;
  for (int64_t start = 0; start < count; start += kGroup) {
    WordVector block = hn::Iota(Words(), start / Dropout::kColumnsPerBlock);
    WordVector row = SplatWord(0);
    if (rows > 1) {
      row = hn::Div(block, SplatWord(blocks_per_row));
      block = hn::Sub(block, hn::Mul(row, SplatWord(blocks_per_row)));
    }
    HWY_ALIGN uint32_t words[kGroup / 2];
    StorePhilox(dropout.key, hn::Or(SplatWord(first[0]), block), hn::Add(SplatWord(first[1]), row),
                SplatWord(first[2]), SplatWord(first[3]), words);
    HWY_ALIGN uint16_t halves[kGroup];
    hwy::CopySameSize(&words, &halves);
    ForEachVector(0, std::min<int64_t>(kGroup, count - start), [&](auto at) HWY_ATTR {
      const auto bits = hn::PromoteTo(hn::RebindToSigned<Floats>(),
                                      hn::LoadU(hn::Rebind<uint16_t, Floats>(), halves + at.index));
      const Vector factor =
          hn::IfThenElseZero(hn::Ge(hn::ConvertTo(Floats(), bits), threshold), scale);
      at.Store(hn::Mul(at.Load(x + start), factor), y + start);
    });
  }
}

}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WORKER_BACKEND_CPU_DROPOUT_INL_H_
