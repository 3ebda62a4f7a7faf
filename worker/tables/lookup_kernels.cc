#include "worker/tables/lookup_kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>

#include "common/tensors/fixed_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/tables/lookup_kernels.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::worker::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;

// How many ids ahead a row is prefetched.
constexpr int64_t kAhead = 12;

// Prefetches the first 32 floats of a row; the processor follows a longer one by itself.
HWY_INLINE void PrefetchRow(const float* row) {
  hwy::Prefetch(row);
  hwy::Prefetch(row + 16);
}

// What a bag's sum is divided by.
HWY_INLINE float Divisor(const SlottedLookup& input, int64_t begin, int64_t end) {
  if (!input.lookup.mean || !input.lookup.offsets) return 1;
  int64_t rows = end - begin;
  if (input.padding_slot >= 0) {
    rows -= std::count(input.slots + begin, input.slots + end, input.padding_slot);
  }
  return static_cast<float>(std::max<int64_t>(rows, 1));
}

void Gather(const SlottedLookup& input, const float* const* rows, float* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const size_t width = input.width;
  const int32_t* const slots = input.slots;
  const int64_t count = std::ssize(input.lookup.ids);
  for (int64_t i = 0; i < count; ++i, out += width) {
    if (i + kAhead < count) PrefetchRow(rows[slots[i + kAhead]]);
    const float* const row = rows[slots[i]];
    size_t at = 0;
    for (; at + lanes <= width; at += lanes) hn::StoreU(hn::LoadU(d, row + at), d, out + at);
    if (at < width) hn::StoreN(hn::LoadN(d, row + at, width - at), d, out + at, width - at);
  }
}

// Each pass over a bag keeps its columns in registers: two vectors, or at most one at a row's end.
void SumBags(const SlottedLookup& input, const float* const* rows, float* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const size_t width = input.width;
  const int32_t* const slots = input.slots;
  const int32_t padding = input.padding_slot;
  const float* const weights = input.lookup.weights;
  const int64_t count = std::ssize(input.lookup.ids);
  for (int64_t bag = 0; bag < input.lookup.outputs(); ++bag, out += width) {
    const int64_t begin = input.lookup.Begin(bag);
    const int64_t end = input.lookup.Begin(bag + 1);
    const float divisor = Divisor(input, begin, end);
    const auto divided = [&](auto sum) HWY_ATTR {
      return divisor == 1 ? sum : hn::Div(sum, hn::Set(d, divisor));
    };
    const auto for_each_row = [&](size_t at, const auto& add) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) {
        if (i + kAhead < count) PrefetchRow(rows[slots[i + kAhead]] + at);
        if (slots[i] == padding) continue;
        add(rows[slots[i]] + at, hn::Set(d, weights != nullptr ? weights[i] : 1.0F));
      }
    };
    size_t at = 0;
    for (; at + 2 * lanes <= width; at += 2 * lanes) {
      auto low = hn::Zero(d);
      auto high = hn::Zero(d);
      for_each_row(at, [&](const float* row, auto weight) HWY_ATTR {
        low = hn::Add(low, hn::Mul(weight, hn::LoadU(d, row)));
        high = hn::Add(high, hn::Mul(weight, hn::LoadU(d, row + lanes)));
      });
      hn::StoreU(divided(low), d, out + at);
      hn::StoreU(divided(high), d, out + at + lanes);
    }
    for (; at < width; at += lanes) {
      auto sum = hn::Zero(d);
      for_each_row(at, [&](const float* row, auto weight) HWY_ATTR {
        sum = hn::Add(sum, hn::Mul(weight, hn::LoadN(d, row, width - at)));
      });
      hn::StoreN(divided(sum), d, out + at, width - at);
    }
  }
}

}  // namespace

void Forward(const SlottedLookup& input, const float* const* rows, float* out) {
  input.lookup.offsets ? SumBags(input, rows, out) : Gather(input, rows, out);
}

void Backward(const SlottedLookup& input, const OutputGradient& gradient, float* sums) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const size_t width = input.width;
  const int32_t* const slots = input.slots;
  const int32_t padding = input.padding_slot;
  const float* const weights = input.lookup.weights;
  const int64_t count = std::ssize(input.lookup.ids);
  const bool only_finite = gradient.only_finite;
  for (int64_t output = 0; output < input.lookup.outputs(); ++output) {
    const int64_t begin = input.lookup.Begin(output);
    const int64_t end = input.lookup.Begin(output + 1);
    const float scale = gradient.scale / Divisor(input, begin, end);
    const float* const from = gradient.values + output * gradient.stride;
    // The gradients of many tables often lie side by side, so one table's rows are far apart.
    if (output + kAhead < input.lookup.outputs()) PrefetchRow(from + kAhead * gradient.stride);
    for (int64_t i = begin; i < end; ++i) {
      if (i + kAhead < count) PrefetchRow(sums + slots[i + kAhead] * width);
      if (slots[i] == padding) continue;
      const auto factor = hn::Set(d, weights != nullptr ? scale * weights[i] : scale);
      const auto added = [&](auto sum, auto value) HWY_ATTR {
        const auto term = hn::Mul(factor, value);
        return hn::Add(sum, only_finite ? hn::IfThenElseZero(hn::IsFinite(term), term) : term);
      };
      float* const to = sums + slots[i] * width;
      size_t at = 0;
      for (; at + lanes <= width; at += lanes) {
        hn::StoreU(added(hn::LoadU(d, to + at), hn::LoadU(d, from + at)), d, to + at);
      }
      if (const size_t rest = width - at; rest > 0) {
        hn::StoreN(added(hn::LoadN(d, to + at, rest), hn::LoadN(d, from + at, rest)), d, to + at,
                   rest);
      }
    }
  }
}

bool ToFixedPoint(absl::Span<const int32_t> slots, int width, float limit, float* sums,
                  int64_t* totals) {
  const hn::ScalableTag<int64_t> wide;
  const hn::Rebind<float, decltype(wide)> d;
  auto all_fit = hn::Eq(hn::Zero(d), hn::Zero(d));
  for (const int32_t slot : slots) {
    float* const from = sums + int64_t{slot} * width;
    int64_t* const to = totals + int64_t{slot} * width;
    for (int at = 0; at < width; at += static_cast<int>(hn::Lanes(d))) {
      const size_t rest = width - at;
      const auto value = hn::LoadN(d, from + at, rest);
      const auto fits = hn::Lt(hn::Abs(value), hn::Set(d, limit));
      all_fit = hn::And(all_fit, fits);
      const auto units =
          hn::Round(hn::Mul(hn::IfThenElseZero(fits, value), hn::Set(d, kFixedPointUnitsPerOne)));
      hn::StoreN(hn::Add(hn::LoadN(wide, to + at, rest), hn::PromoteTo(wide, units)), wide, to + at,
                 rest);
      hn::StoreN(hn::Zero(d), d, from + at, rest);
    }
  }
  return hn::AllTrue(d, all_fit);
}

}  // namespace shoal::worker::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::worker {
namespace {

// The number of partial sums is fixed, so that the bits do not follow the width of a vector.
float Dot(const float* a, const float* b, int size) {
  constexpr int kParts = 8;
  std::array<float, kParts> parts = {};
  int at = 0;
  for (; at + kParts <= size; at += kParts) {
    for (int part = 0; part < kParts; ++part) parts[part] += a[at + part] * b[at + part];
  }
  float sum = std::accumulate(parts.begin(), parts.end(), 0.0F);
  for (; at < size; ++at) sum += a[at] * b[at];
  return sum;
}

}  // namespace

HWY_EXPORT(Forward);
HWY_EXPORT(Backward);
HWY_EXPORT(ToFixedPoint);

void LookupForward(const SlottedLookup& input, const float* const* rows, float* out) {
  HWY_DYNAMIC_DISPATCH(Forward)(input, rows, out);
}

void LookupBackward(const SlottedLookup& input, const OutputGradient& gradient, float* sums) {
  HWY_DYNAMIC_DISPATCH(Backward)(input, gradient, sums);
}

void LookupWeightsBackward(const SlottedLookup& input, const float* const* rows,
                           const OutputGradient& gradient, float* weights_gradient) {
  for (int64_t bag = 0; bag < input.lookup.outputs(); ++bag) {
    const float* const from = gradient.values + bag * gradient.stride;
    for (int64_t i = input.lookup.Begin(bag); i < input.lookup.Begin(bag + 1); ++i) {
      const int32_t slot = input.slots[i];
      weights_gradient[i] = slot == input.padding_slot ? 0 : Dot(from, rows[slot], input.width);
    }
  }
}

bool MoveToFixedPoint(absl::Span<const int32_t> slots, int width, float limit, float* sums,
                      int64_t* totals) {
  return HWY_DYNAMIC_DISPATCH(ToFixedPoint)(slots, width, limit, sums, totals);
}

}  // namespace shoal::worker
#endif  // HWY_ONCE
