// cuDNN's backward passes take channels-last images only with channels-last filters, so filters are
// transposed on their way in and out.
#include "worker/backend/cuda/convolution.h"

#include <utility>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

// These algorithms are deterministic, offered for channels-last images, and free of the rounding of
// FFT and Winograd.
constexpr auto kForwardAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kBackwardInputAlgorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto kBackwardWeightsAlgorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

// cuDNN picks a kernel before it sees the pointers, and some of them load 16 bytes at a time.
constexpr size_t kAlignment = 16;

constexpr float kOne = 1;
constexpr float kZero = 0;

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

struct Descriptors {
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x;
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> y;
  Descriptor<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> operation;
};

cudnnDataType_t TypeOf(Dtype dtype) {
  if (dtype == Dtype::kFp32) return CUDNN_DATA_FLOAT;
  return dtype == Dtype::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

absl::Status DescribeImages(ImageShape shape, Dtype dtype, cudnnTensorDescriptor_t* tensor) {
  RETURN_IF_ERROR(CUDA_CALL(cudnnCreateTensorDescriptor, tensor));
  return CUDA_CALL(cudnnSetTensor4dDescriptor, *tensor, CUDNN_TENSOR_NHWC, TypeOf(dtype),
                   shape.count, shape.channels, shape.height, shape.width);
}

absl::StatusOr<Descriptors> Describe(ConvolutionShape shape, Dtype dtype, cudnnMathType_t math) {
  Descriptors d;
  RETURN_IF_ERROR(DescribeImages(shape.input, dtype, d.x.out()));
  RETURN_IF_ERROR(DescribeImages(shape.output(), dtype, d.y.out()));
  RETURN_IF_ERROR(CUDA_CALL(cudnnCreateFilterDescriptor, d.filter.out()));
  RETURN_IF_ERROR(CUDA_CALL(cudnnSetFilter4dDescriptor, d.filter.get(), TypeOf(dtype),
                            CUDNN_TENSOR_NHWC, shape.filters, shape.filter_channels(), shape.kernel,
                            shape.kernel));
  RETURN_IF_ERROR(CUDA_CALL(cudnnCreateConvolutionDescriptor, d.operation.out()));
  RETURN_IF_ERROR(CUDA_CALL(cudnnSetConvolution2dDescriptor, d.operation.get(), shape.padding,
                            shape.padding, shape.stride, shape.stride, /*dilation_h=*/1,
                            /*dilation_w=*/1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  RETURN_IF_ERROR(CUDA_CALL(cudnnSetConvolutionGroupCount, d.operation.get(),
                            shape.depthwise ? shape.filters : 1));
  RETURN_IF_ERROR(CUDA_CALL(cudnnSetConvolutionMathType, d.operation.get(), math));
  return d;
}

}  // namespace

struct Convolution::Setup : Descriptors {
  Dtype dtype;
  float* workspace = nullptr;
  size_t workspace_bytes = 0;
};

absl::Status Convolution::Forward(ConvolutionShape shape, ConstValues x, const float* weight,
                                  Values y) {
  const auto query = [&](const Setup& s, size_t* bytes) {
    return cudnnGetConvolutionForwardWorkspaceSize(handle_.get(), s.x.get(), s.filter.get(),
                                                   s.operation.get(), s.y.get(), kForwardAlgorithm,
                                                   bytes);
  };
  ASSIGN_OR_RETURN(const Setup s, SetUp(shape, x.dtype(), x.dtype(), query));
  ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, s.dtype));
  ASSIGN_OR_RETURN(x, input_.Readable(shape.input.elements(), x, s.dtype, kAlignment));
  ASSIGN_OR_RETURN(const Values result,
                   output_.Writable(shape.output().elements(), y, s.dtype, kAlignment));
  RETURN_IF_ERROR(CUDA_CALL(cudnnConvolutionForward, handle_.get(), &kOne, s.x.get(), x.data(),
                            s.filter.get(), filter.data(), s.operation.get(), kForwardAlgorithm,
                            s.workspace, s.workspace_bytes, &kZero, s.y.get(), result.data()));
  return ConvertIfApart(stream_, shape.output().elements(), result, y);
}

absl::Status Convolution::BackwardInput(ConvolutionShape shape, ConstValues d_y,
                                        const float* weight, WriteMode mode, Values d_x) {
  const auto query = [&](const Setup& s, size_t* bytes) {
    return cudnnGetConvolutionBackwardDataWorkspaceSize(handle_.get(), s.filter.get(), s.y.get(),
                                                        s.operation.get(), s.x.get(),
                                                        kBackwardInputAlgorithm, bytes);
  };
  ASSIGN_OR_RETURN(const Setup s, SetUp(shape, d_y.dtype(), d_y.dtype(), query));
  ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, s.dtype));
  ASSIGN_OR_RETURN(d_y, output_.Readable(shape.output().elements(), d_y, s.dtype, kAlignment));
  ASSIGN_OR_RETURN(const Values result,
                   input_.Writable(shape.input.elements(), d_x, s.dtype, kAlignment));
  const bool adds = mode == WriteMode::kAdd;
  if (adds) RETURN_IF_ERROR(ConvertIfApart(stream_, shape.input.elements(), d_x, result));
  RETURN_IF_ERROR(CUDA_CALL(cudnnConvolutionBackwardData, handle_.get(), &kOne, s.filter.get(),
                            filter.data(), s.y.get(), d_y.data(), s.operation.get(),
                            kBackwardInputAlgorithm, s.workspace, s.workspace_bytes,
                            adds ? &kOne : &kZero, s.x.get(), result.data()));
  return ConvertIfApart(stream_, shape.input.elements(), result, d_x);
}

// cuDNN gives the weights' gradient in the images' dtype, so the images are widened to fp32.
absl::Status Convolution::BackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                          float* d_weight) {
  const auto query = [&](const Setup& s, size_t* bytes) {
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle_.get(), s.x.get(), s.y.get(),
                                                          s.operation.get(), s.filter.get(),
                                                          kBackwardWeightsAlgorithm, bytes);
  };
  ASSIGN_OR_RETURN(const Setup s, SetUp(shape, x.dtype(), Dtype::kFp32, query));
  ASSIGN_OR_RETURN(float* d_filter, filter_.Reserve(shape.weights()));
  ASSIGN_OR_RETURN(x, input_.Readable(shape.input.elements(), x, s.dtype, kAlignment));
  ASSIGN_OR_RETURN(d_y, output_.Readable(shape.output().elements(), d_y, s.dtype, kAlignment));
  RETURN_IF_ERROR(CUDA_CALL(cudnnConvolutionBackwardFilter, handle_.get(), &kOne, s.x.get(),
                            x.data(), s.y.get(), d_y.data(), s.operation.get(),
                            kBackwardWeightsAlgorithm, s.workspace, s.workspace_bytes, &kZero,
                            s.filter.get(), d_filter));
  return ToStatus(kernels::Transpose(stream_.handle(), shape.filters, shape.kernel * shape.kernel,
                                     shape.filter_channels(), d_filter, WriteMode::kAdd, d_weight),
                  "transposing filters");
}

absl::StatusOr<Convolution::Setup> Convolution::SetUp(ConvolutionShape shape, Dtype given,
                                                      Dtype wanted, Query query) {
  if (handle_ == nullptr) {
    cudnnHandle_t handle = nullptr;
    RETURN_IF_ERROR(CUDA_CALL(cudnnCreate, &handle));
    handle_ = stream_.Own(handle, cudnnDestroy);
    RETURN_IF_ERROR(CUDA_CALL(cudnnSetStream, handle, stream_.handle()));
  }
  // The default allows TF32, which holds any 16-bit number exactly.
  cudnnMathType_t math = tf32_ || given != Dtype::kFp32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  if (wanted != Dtype::kFp32) math = CUDNN_TENSOR_OP_MATH;
  ASSIGN_OR_RETURN(Descriptors descriptors, Describe(shape, wanted, math));
  Setup setup = {std::move(descriptors), wanted};
  const cudnnStatus_t code = query(setup, &setup.workspace_bytes);
  if (code != CUDNN_STATUS_SUCCESS && wanted != Dtype::kFp32) {
    return SetUp(shape, given, Dtype::kFp32, query);
  }
  RETURN_IF_ERROR(ToStatus(code, "finding the workspace of a cuDNN convolution"));
  ASSIGN_OR_RETURN(setup.workspace,
                   workspace_.Reserve((setup.workspace_bytes + 3) / sizeof(float)));
  return setup;
}

absl::StatusOr<Values> Convolution::ChannelsLast(ConvolutionShape shape, const float* weight,
                                                 Dtype dtype) {
  ASSIGN_OR_RETURN(const Values filter, filter_.Reserve(shape.weights(), dtype));
  RETURN_IF_ERROR(
      ToStatus(kernels::Transpose(stream_.handle(), shape.filters, shape.filter_channels(),
                                  shape.kernel * shape.kernel, weight, WriteMode::kSet, filter),
               "transposing filters"));
  return filter;
}

}  // namespace shoal::cuda
