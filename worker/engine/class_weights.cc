#include "worker/engine/class_weights.h"

#include <algorithm>
#include <numeric>

#include "absl/log/check.h"
#include "common/base/status_macros.h"

namespace shoal {

absl::Status CountClasses(const Dataset& data, absl::Span<const int32_t> samples, Batch& scratch,
                          absl::Span<int64_t> counts) {
  constexpr size_t kSamplesAtOnce = 64;
  for (size_t first = 0; first < samples.size(); first += kSamplesAtOnce) {
    data.FillLabels(samples.subspan(first, kSamplesAtOnce), scratch);
    RETURN_IF_ERROR(scratch.failure);
    for (const int32_t label : scratch.labels) ++counts[label];
  }
  return absl::OkStatus();
}

void StepWeights::Update(absl::Span<const double> weights, absl::Span<const int64_t> counts) {
  CHECK_EQ(weights.size(), counts.size());
  double targets = 0;
  double total_weight = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    targets += static_cast<double>(counts[index]);
    total_weight += static_cast<double>(counts[index]) * weights[index];
  }
  const double factor = total_weight > 0 ? targets / total_weight : 0;
  values_.resize(weights.size());
  heaviest_target_ = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    values_[index] = static_cast<float>(weights[index] * factor);
    if (counts[index] > 0) heaviest_target_ = std::max(heaviest_target_, values_[index]);
  }
}

float StepWeights::SafeLossScale(float loss_scale, float label_smoothing) const {
  constexpr float kSafeInFp16 = 0x1p14F;
  const double mean =
      std::accumulate(values_.begin(), values_.end(), 0.0) / static_cast<double>(values_.size());
  const double largest_slope = (1 - label_smoothing) * heaviest_target_ + label_smoothing * mean;
  // Without weights, the gradient of a logit reaches the loss scale itself.
  const float limit = std::max(loss_scale, kSafeInFp16);
  while (loss_scale * largest_slope > limit) loss_scale /= 2;
  return loss_scale;
}

}  // namespace shoal
