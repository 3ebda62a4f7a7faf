#include "common/optimizer/host_update.h"

#include <algorithm>
#include <variant>

namespace shoal {
namespace {

// The part of a range that belongs to one tensor.
struct TensorPart {
  // Copies an array that the rule does not write.
  void Carry(const float* from, float* to) const {
    if (from != to) std::copy_n(from, sum.size(), to);
  }

  void operator()(NoUpdate /*rule*/) const {
    Carry(before.weights, after.weights);
    Carry(before.first_moment, after.first_moment);
    Carry(before.second_moment, after.second_moment);
  }
  void operator()(const AdamwCoefficients& rule) const { AdamwUpdate(rule, sum, before, after); }
  void operator()(const SgdCoefficients& rule) const {
    SgdUpdate(rule, sum, before, after);
    Carry(before.second_moment, after.second_moment);
  }
  void operator()(StatisticCoefficients rule) const {
    for (size_t i = 0; i < sum.size(); ++i) {
      after.weights[i] = rule.kept * before.weights[i] + rule.taken * sum[i];
    }
    Carry(before.first_moment, after.first_moment);
    Carry(before.second_moment, after.second_moment);
  }

  absl::Span<const float> sum;
  HostArrays<const float> before;
  HostArrays<float> after;
};

template <typename Float>
HostArrays<Float> From(int64_t first, HostArrays<Float> arrays) {
  return {arrays.weights + first, arrays.first_moment + first, arrays.second_moment + first};
}

// Calls visit(tensor's index, first, size) for each tensor's part of a range.
template <typename Visit>
void ForEachTensor(const UpdatePlan& plan, int64_t offset, int64_t size, const Visit& visit) {
  size_t index = std::ranges::upper_bound(plan, offset, {}, &TensorUpdate::end) - plan.begin();
  for (int64_t first = 0; first < size; first = plan[index++].end - offset) {
    visit(index, first, std::min(size, plan[index].end - offset) - first);
  }
}

}  // namespace

void UpdateRange(const UpdatePlan& plan, int64_t offset, absl::Span<const float> sum,
                 HostArrays<const float> before, HostArrays<float> after) {
  ForEachTensor(plan, offset, std::ssize(sum), [&](size_t index, int64_t first, int64_t size) {
    const TensorUpdate& tensor = plan[index];
    std::visit(TensorPart{sum.subspan(first, size), From(first, before), From(first, after)},
               tensor.rule);
    if (!tensor.clamp) return;
    const auto [low, high] = *tensor.clamp;
    for (float& weight : absl::MakeSpan(after.weights + first, size)) {
      weight = std::clamp(weight, low, high);
    }
  });
}

std::vector<TensorNorms> MeasureRange(const UpdatePlan& plan, int chunk, int64_t offset,
                                      absl::Span<const float> sum, HostArrays<const float> before) {
  std::vector<TensorNorms> parts;
  ForEachTensor(plan, offset, std::ssize(sum), [&](size_t index, int64_t first, int64_t size) {
    const auto* rule = std::get_if<AdamwCoefficients>(&plan[index].rule);
    if (rule == nullptr) return;
    const SquaredNorms norms = MeasureUpdate(*rule, sum.subspan(first, size), From(first, before));
    parts.push_back({chunk, static_cast<int>(index), norms.weights, norms.direction});
  });
  return parts;
}

}  // namespace shoal
