#ifndef WORKER_BACKEND_CUDA_CONVOLUTION_H_
#define WORKER_BACKEND_CUDA_CONVOLUTION_H_

#include <cudnn.h>

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "models/device.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Device's convolutions without their bias, by cuDNN, with deterministic algorithms that sum in
// fp32. cuDNN is started at the first use. Call every method from within Stream::Run.
class Convolution {
 public:
  // With `tf32`, fp32 operands are rounded to TF32.
  Convolution(Stream& stream, bool tf32) : stream_(stream), tf32_(tf32) {}

  absl::Status Forward(ConvolutionShape shape, ConstValues x, const float* weight, Values y);
  absl::Status BackwardInput(ConvolutionShape shape, ConstValues d_y, const float* weight,
                             WriteMode mode, Values d_x);
  // Adds to `d_weight`.
  absl::Status BackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                               float* d_weight);

 private:
  struct Setup;
  // Asks cuDNN for a pass's workspace.
  using Query = absl::FunctionRef<cudnnStatus_t(const Setup&, size_t* bytes)>;

  // Sets up a call on images of dtype `given`, in dtype `wanted` if cuDNN offers that, else in
  // fp32.
  absl::StatusOr<Setup> SetUp(ConvolutionShape shape, Dtype given, Dtype wanted, Query query);
  // Returns a copy of `weight` as [filters, kernel, kernel, channels].
  absl::StatusOr<Values> ChannelsLast(ConvolutionShape shape, const float* weight, Dtype dtype);

  Stream& stream_;
  bool tf32_;
  Owned<cudnnContext> handle_;
  Scratch input_{stream_};
  Scratch output_{stream_};
  Scratch filter_{stream_};
  Scratch workspace_{stream_};
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CONVOLUTION_H_
