// What cuDNN needs to run one pass of a convolution of one shape.
#ifndef WORKER_BACKEND_CUDA_CONVOLUTION_PLAN_H_
#define WORKER_BACKEND_CUDA_CONVOLUTION_PLAN_H_

#include <cudnn.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "models/image_shapes.h"
#include "models/values.h"

namespace shoal::cuda {

// Owns a descriptor of cuDNN. Descriptors live on the host and are read only during a call,
// so they may be destroyed while the work that they described is still queued.
template <typename Handle, auto kDestroy>
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (handle_ != nullptr) kDestroy(handle_);
  }

  Handle get() const { return handle_; }
  // Where the library's create function writes the handle.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

struct ConvolutionDescriptors {
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x;
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> y;
  Descriptor<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> operation;
};

enum class ConvolutionPass { kForward, kBackwardInput, kBackwardWeights };

struct ConvolutionPlan {
  struct Algorithm {
    int id;  // A value of the pass's own enum in cuDNN.
    size_t workspace_bytes;
  };

  Dtype dtype;
  ConvolutionDescriptors descriptors;
  // Best first. All are deterministic and free of the rounding of FFT and Winograd. May be empty.
  std::vector<Algorithm> algorithms;
};

// Nothing is timed, so the plan depends only on the arguments, the GPU's model and cuDNN's version.
absl::StatusOr<ConvolutionPlan> MakeConvolutionPlan(cudnnHandle_t handle, ConvolutionPass pass,
                                                    ConvolutionShape shape, Dtype dtype,
                                                    cudnnMathType_t math);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CONVOLUTION_PLAN_H_
