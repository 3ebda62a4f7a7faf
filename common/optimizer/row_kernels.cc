#include "common/optimizer/row_kernels.h"

#include <algorithm>
#include <cstddef>
#include <variant>

#include "common/optimizer/flush_subnormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/optimizer/row_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/optimizer/vector_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

// One row and its gradient, which has yet to be multiplied by `scale`.
struct RowAndGradient {
  float* weights;
  const float* gradient;
  size_t width;
  float scale;
};

// The rules round each operation, in the order in which PyTorch does them.
HWY_INLINE void UpdateRow(SparseAdamCoefficients c, RowAndGradient row) {
  const Floats d;
  float* const first_moment = row.weights + row.width;
  float* const second_moment = first_moment + row.width;
  ForEachVector(d, row.width, [&](auto load, auto store) HWY_ATTR {
    const auto g = hn::Mul(load(row.gradient), hn::Set(d, row.scale));
    auto m = load(first_moment);
    auto v = load(second_moment);
    m = hn::Add(m, hn::Mul(hn::Sub(g, m), hn::Set(d, c.one_minus_beta1)));
    v = hn::Add(v, hn::Mul(hn::Sub(hn::Mul(g, g), v), hn::Set(d, c.one_minus_beta2)));
    const auto quotient = hn::Div(m, hn::Add(hn::Sqrt(v), hn::Set(d, c.eps)));
    store(hn::Sub(load(row.weights), hn::Mul(quotient, hn::Set(d, c.step_size))), row.weights);
    store(m, first_moment);
    store(v, second_moment);
  });
}

HWY_INLINE void UpdateRow(AdagradCoefficients c, RowAndGradient row) {
  const Floats d;
  float* const squares = row.weights + row.width;
  ForEachVector(d, row.width, [&](auto load, auto store) HWY_ATTR {
    const auto g = hn::Mul(load(row.gradient), hn::Set(d, row.scale));
    const auto sum = hn::Add(load(squares), hn::Mul(g, g));
    const auto quotient = hn::Div(g, hn::Add(hn::Sqrt(sum), hn::Set(d, c.eps)));
    store(hn::Sub(load(row.weights), hn::Mul(quotient, hn::Set(d, c.lr))), row.weights);
    store(sum, squares);
  });
}

HWY_INLINE void UpdateRow(RowSgdCoefficients c, RowAndGradient row) {
  const Floats d;
  ForEachVector(d, row.width, [&](auto load, auto store) HWY_ATTR {
    const auto g = hn::Mul(load(row.gradient), hn::Set(d, row.scale));
    store(hn::Sub(load(row.weights), hn::Mul(g, hn::Set(d, c.lr))), row.weights);
  });
}

HWY_INLINE void UpdateRow(RowwiseAdagradCoefficients c, RowAndGradient row) {
  const double squares = SumOfSquares(row.width, [&](auto load, size_t first) HWY_ATTR {
    return hn::Mul(load(row.gradient + first), hn::Set(Floats(), row.scale));
  });
  float& sum = row.weights[row.width];
  sum += static_cast<float>(squares) / static_cast<float>(row.width);
  // Highway's root, unlike the library's, leaves errno alone, and so is a single instruction.
  const float root = hn::GetLane(hn::Sqrt(hn::Set(hn::CappedTag<float, 1>(), sum)));
  UpdateRow(RowSgdCoefficients{c.lr / (root + c.eps)}, row);
}

template <typename Coefficients>
HWY_INLINE void UpdateRowsIfRuleIs(const RowUpdate& update, size_t width,
                                   absl::Span<const float* const> gradients,
                                   absl::Span<float* const> rows) {
  const auto* rule = std::get_if<Coefficients>(&update.rule);
  if (rule == nullptr) return;
  for (size_t i = 0; i < rows.size(); ++i) {
    UpdateRow(*rule, {rows[i], gradients[i], width, update.gradient_scale});
    if (!update.clamp) continue;
    const auto [low, high] = *update.clamp;
    for (float& weight : absl::MakeSpan(rows[i], width)) weight = std::clamp(weight, low, high);
  }
}

void UpdateRows(const RowUpdate& update, size_t width, absl::Span<const float* const> gradients,
                absl::Span<float* const> rows) {
  static_assert(std::variant_size_v<RowRule> == 5, "Every rule but NoUpdate needs a line here.");
  UpdateRowsIfRuleIs<SparseAdamCoefficients>(update, width, gradients, rows);
  UpdateRowsIfRuleIs<AdagradCoefficients>(update, width, gradients, rows);
  UpdateRowsIfRuleIs<RowwiseAdagradCoefficients>(update, width, gradients, rows);
  UpdateRowsIfRuleIs<RowSgdCoefficients>(update, width, gradients, rows);
}

void AddSquaredRowNorms(absl::Span<const float> rows, size_t width, ExactSum& norms) {
  for (const float* row = rows.begin(); row != rows.end(); row += width) {
    norms.Add(static_cast<float>(
        SumOfSquares(width, [&](auto load, size_t first) HWY_ATTR { return load(row + first); })));
  }
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(UpdateRows);
HWY_EXPORT(AddSquaredRowNorms);

void UpdateRows(const RowUpdate& update, int width, absl::Span<const float* const> gradients,
                absl::Span<float* const> rows) {
  [[maybe_unused]] const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(UpdateRows)(update, width, gradients, rows);
}

ExactSum SquaredRowNorms(absl::Span<const float> rows, int width) {
  [[maybe_unused]] const FlushSubnormals flush;
  ExactSum norms;
  HWY_DYNAMIC_DISPATCH(AddSquaredRowNorms)(rows, width, norms);
  return norms;
}

}  // namespace shoal
#endif  // HWY_ONCE
