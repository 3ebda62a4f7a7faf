// Columns 4b to 4b + 3 of a row come from the Philox block with the counter {b, 0, id}: the
// Box-Muller transform turns words 0 and 1 into the first two, and words 2 and 3 into the others.
// Only operations that IEEE 754 rounds exactly are used, so no MulAdd and no library function.
// Their order and every constant are part of the checkpoint format.
#include "common/tables/initial_rows.h"

#include <algorithm>
#include <cstddef>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/tables/initial_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/base/simd/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)
namespace {

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToSigned<Floats>;

// Joins the low halves of the lanes of `even` and `odd`.
HWY_INLINE hn::Vec<Words> Interleave(hn::Vec<PhiloxLanes> even, hn::Vec<PhiloxLanes> odd) {
  return hn::OddEven(hn::BitCast(Words(), hn::ShiftLeft<32>(odd)), hn::BitCast(Words(), even));
}

// Draws consecutive blocks of a row. `radii` gets words 0 and 2 of each block, and `angles` gets
// words 1 and 3.
HWY_INLINE void DrawWords(PhiloxKey key, uint64_t id, size_t first_block, hn::Vec<Words>& radii,
                          hn::Vec<Words>& angles) {
  const PhiloxLanes d;
  auto word0 = hn::Iota(d, first_block);
  auto word1 = hn::Zero(d);
  auto word2 = hn::Set(d, id);
  auto word3 = hn::Set(d, id >> 32);
  PhiloxInLanes(key, word0, word1, word2, word3);
  radii = Interleave(word0, word2);
  angles = Interleave(word1, word3);
}

// Evaluates a polynomial by Horner's rule. The constant term comes first.
template <typename... Higher>
HWY_INLINE hn::Vec<Floats> Polynomial(hn::Vec<Floats> x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return hn::Set(Floats(), constant);
  } else {
    return hn::Add(hn::Set(Floats(), constant), hn::Mul(x, Polynomial(x, higher...)));
  }
}

// Returns sqrt(-2 ln u), which is at most 6.56, for u = ((word >> 1) | 1) / 2^31.
HWY_INLINE hn::Vec<Floats> Radius(hn::Vec<Words> word) {
  constexpr int32_t kBitsOfRootOfHalf = 0x3f3504f3;
  const Floats d;
  const Words w;
  const auto top = hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<Words>(), word));
  const auto bits = hn::BitCast(w, hn::ConvertTo(d, hn::Or(hn::BitCast(w, top), hn::Set(w, 1))));
  // u is m / 2^halvings, with m between the roots of 1/2 and 2, and ln m is 2 artanh(s).
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(w, kBitsOfRootOfHalf)));
  const auto halvings = hn::ConvertTo(d, hn::Sub(hn::Set(w, 31), exponent));
  const auto m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const auto s = hn::Div(hn::Sub(m, hn::Set(d, 1)), hn::Add(m, hn::Set(d, 1)));
  const auto twice_log_m = hn::Mul(s, Polynomial(hn::Mul(s, s), 4.0f, 4.0f / 3, 0.8f, 4.0f / 7));
  return hn::Sqrt(
      hn::Sub(hn::Mul(halvings, hn::Set(d, 2 * std::numbers::ln2_v<float>)), twice_log_m));
}

// Writes two vectors of columns, which begin with those of `first_block`.
HWY_INLINE void WriteColumns(PhiloxKey key, int64_t id, size_t first_block, float deviation,
                             float* columns) {
  const Floats d;
  const Words w;
  hn::Vec<Words> radii;
  hn::Vec<Words> angles;
  DrawWords(key, id, first_block, radii, angles);
  const auto radius = hn::Mul(Radius(radii), hn::Set(d, deviation));
  // The top 24 bits give an angle within 45 degrees of zero. Bit 0 mirrors the point in the
  // vertical axis, and then bit 1 mirrors it in the diagonal.
  const auto angle = hn::Mul(hn::ConvertTo(d, hn::Or(hn::ShiftRight<7>(angles), hn::Set(w, 1))),
                             hn::Set(d, std::numbers::pi_v<float> * 0x1p-26f));
  const auto square = hn::Mul(angle, angle);
  const auto cosine = Polynomial(square, 1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320);
  const auto sine =
      hn::Mul(angle, Polynomial(square, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880));
  const auto x = hn::Xor(hn::Mul(radius, cosine), hn::BitCast(d, hn::ShiftLeft<31>(angles)));
  const auto y = hn::Mul(radius, sine);
  const auto swapped = hn::RebindMask(d, hn::TestBit(angles, hn::Set(w, 2)));
  hn::StoreInterleaved2(hn::IfThenElse(swapped, y, x), hn::IfThenElse(swapped, x, y), d, columns);
}

}  // namespace

void WriteNormalRow(PhiloxKey key, int64_t id, size_t width, float deviation, float* row) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t column = 0;
  for (; column + 2 * lanes <= width; column += 2 * lanes) {
    WriteColumns(key, id, column / 4, deviation, row + column);
  }
  if (column == width) return;
  HWY_ALIGN float last[2 * hn::MaxLanes(d)];
  WriteColumns(key, id, column / 4, deviation, last);
  for (const float* from = last; column < width; column += lanes, from += lanes) {
    hn::StoreN(hn::Load(d, from), d, row + column, width - column);
  }
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {
namespace {

// A smaller deviation counts as 0. It could give subnormal numbers, which a thread may be set to
// flush to zero.
constexpr double kLeastDeviation = 0x1p-80;

PhiloxKey KeyOfTable(int64_t seed, const TableSpec& table) {
  PhiloxKey key = KeyFor(seed, RandomPurpose::kInitialRows);
  for (const char letter : table.name) {
    // The 1 keeps these counters apart from those of rows.
    const PhiloxBlock block = Philox(key, {static_cast<uint8_t>(letter), 1, 0, 0});
    key = {block[0], block[1]};
  }
  return key;
}

}  // namespace

HWY_EXPORT(WriteNormalRow);

InitialRows::InitialRows(int64_t seed, const TableSpec& table)
    : key_(KeyOfTable(seed, table)),
      width_(table.width),
      deviation_(table.init_std < kLeastDeviation ? 0 : static_cast<float>(table.init_std)),
      padding_id_(table.padding_id) {}

void InitialRows::Write(int64_t id, float* row) const {
  if (deviation_ == 0 || id == padding_id_) {
    std::fill_n(row, width_, 0.0f);
  } else {
    HWY_DYNAMIC_DISPATCH(WriteNormalRow)(key_, id, width_, deviation_, row);
  }
}

}  // namespace shoal
#endif  // HWY_ONCE
