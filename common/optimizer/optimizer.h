#ifndef COMMON_OPTIMIZER_OPTIMIZER_H_
#define COMMON_OPTIMIZER_OPTIMIZER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "common/optimizer/host_kernels.h"
#include "common/protocol/messages.h"
#include "common/tensors/parameters.h"

namespace shoal {

// AdamW or SGD with each tensor's rate and decay, and LAMB, which is AdamW with one more factor on
// each tensor's rate. It also clamps tensors and moves running statistics. It holds no state of the
// training, and is thread-safe.
class Optimizer {
 public:
  // A name pattern of the config that matches no tensor is InvalidArgument, and so is a group, or a
  // setting of one, that would have no effect.
  static absl::StatusOr<Optimizer> Create(const Config& config, const ParameterList& parameters);

  // Applies `commit` to the range of the flat space that starts at `offset` and is as long as
  // `gradient_sum`. The arrays start at that range too.
  void Update(const Commit& commit, int64_t offset, absl::Span<const float> gradient_sum,
              AdamwArrays<const float> before, AdamwArrays<float> after) const;

  // What LAMB needs to know of such a range, which is `chunk`, to complete `proposal`. Tensors
  // that `optimizer.no_decay` covers are left out, and so keep their rate.
  std::vector<TensorNorms> Measure(const Commit& proposal, int chunk, int64_t offset,
                                   absl::Span<const float> gradient_sum,
                                   AdamwArrays<const float> before) const;

 private:
  struct Tensor {
    int64_t end;  // In the flat space.
    double lr_scale;
    double weight_decay;
    bool decays;
    UpdateRule update;
    std::optional<std::array<double, 2>> clamp;
  };

  // Calls visit(tensor's index, first, size) for each tensor's part of a range.
  template <typename Visit>
  void ForEachPart(int64_t offset, int64_t size, const Visit& visit) const;
  // Applies `commit` to a part of the trained tensor `index`, without its clamp.
  void Step(const Commit& commit, size_t index, absl::Span<const float> gradient_sum,
            AdamwArrays<const float> before, AdamwArrays<float> after) const;
  AdamwCoefficients Coefficients(const Commit& commit, double lr, size_t index) const;

  OptimizerConfig config_;
  float average_momentum_ = 0;  // A step's share under UpdateRule::kMovingAverage.
  std::vector<Tensor> tensors_;
};

// Commit::trust_ratios from what all shards have measured: for each of `tensors` tensors, the norm
// of its weights over that of its direction, or 1 if either is 0. It adds in the order of the
// chunks, which does not depend on the number of shards.
std::vector<double> TrustRatios(std::vector<TensorNorms> parts, size_t tensors);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_OPTIMIZER_H_
