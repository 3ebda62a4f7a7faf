#ifndef WORKER_BACKEND_CUDA_CONVOLUTION_H_
#define WORKER_BACKEND_CUDA_CONVOLUTION_H_

#include <cudnn.h>

#include <array>
#include <cstddef>
#include <map>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "models/device.h"
#include "worker/backend/cuda/convolution_plan.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Device's convolutions without their bias, by cuDNN, with deterministic algorithms that sum in
// fp32. cuDNN is started at the first use. Call every method from within Stream::Run.
//
// cuDNN may refuse a call that has passed all its queries. A pass therefore tries each algorithm of
// its plan, then those for fp32 if its images have 16 bits, and then a plain kernel of ours. No
// refusal is remembered, so the choice depends on the call alone.
class Convolution {
 public:
  // The cache of plans starts again when it holds this many.
  static constexpr size_t kMaxPlans = 4096;

  // With `tf32`, fp32 operands are rounded to TF32. If `deterministic`, only a refusal leads to the
  // next choice, since another failure may not recur in another run.
  Convolution(Stream& stream, bool tf32, bool deterministic)
      : stream_(stream), tf32_(tf32), deterministic_(deterministic) {}

  absl::Status Forward(ConvolutionShape shape, ConstValues x, const float* weight, Values y);
  absl::Status BackwardInput(ConvolutionShape shape, ConstValues d_y, const float* weight,
                             WriteMode mode, Values d_x);
  // Adds to `d_weight`.
  absl::Status BackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                               float* d_weight);

 private:
  using Key = std::tuple<ConvolutionPass, std::array<int, 9>, Dtype, cudnnMathType_t>;
  // Calls cuDNN's function for a pass.
  using Attempt = absl::FunctionRef<cudnnStatus_t(int algorithm, void* workspace, size_t bytes)>;

  // Queues a pass on images of `dtype`: by `with_cudnn`, with the next plan for as long as that
  // fails with kUnimplemented, and else by `plainly`.
  absl::Status TryPlans(ConvolutionPass pass, ConvolutionShape shape, Dtype dtype,
                        absl::FunctionRef<absl::Status(const ConvolutionPlan&)> with_cudnn,
                        absl::FunctionRef<absl::Status()> plainly);
  // Makes attempts until one works. Fails with kUnimplemented if none does, and the pass may then
  // be tried in another way.
  absl::Status TryAlgorithms(const ConvolutionPlan& plan, WriteMode mode, Attempt attempt);
  // The result is valid until the next call.
  absl::StatusOr<const ConvolutionPlan*> CachedPlan(ConvolutionPass pass, ConvolutionShape shape,
                                                    Dtype dtype, cudnnMathType_t math);
  absl::Status Start();
  // Returns a copy of `weight` as [filters, kernel, kernel, channels].
  absl::StatusOr<Values> ChannelsLast(ConvolutionShape shape, const float* weight, Dtype dtype);

  Stream& stream_;
  bool tf32_;
  bool deterministic_;
  bool warned_ = false;  // Only the first use of a plain kernel is logged.
  Owned<cudnnContext> handle_;
  std::map<Key, ConvolutionPlan> plans_;
  Scratch input_{stream_};
  Scratch output_{stream_};
  Scratch filter_{stream_};
  Scratch workspace_{stream_};
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CONVOLUTION_H_
