// cuDNN's backward passes take channels-last images only with channels-last filters, so filters are
// transposed on their way in and out.
#include "worker/backend/cuda/convolution.h"

#include <cstdint>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/descriptor.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal {
namespace {

// Deterministic, offered for channels-last images, and free of the rounding of FFT and Winograd.
constexpr auto kForwardAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kBackwardInputAlgorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto kBackwardWeightsAlgorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

constexpr float kOne = 1;
constexpr float kZero = 0;

struct Descriptors {
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x;
  Descriptor<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> y;
  Descriptor<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> operation;
};

// cuDNN picks a kernel before it sees the pointers, and some of them load 16 bytes at a time.
bool IsUsable(ConstValues images, Dtype dtype) {
  return images.dtype() == dtype && reinterpret_cast<uintptr_t>(images.data()) % 16 == 0;
}

absl::StatusOr<Values> Room(size_t count, Dtype dtype, Scratch& scratch) {
  ASSIGN_OR_RETURN(float* room, scratch.Reserve((count * BytesOf(dtype) + 3) / sizeof(float)));
  return Values(room, dtype);
}

// Where cuDNN is to write what belongs in `images`.
absl::StatusOr<Values> Writable(ImageShape shape, Values images, Dtype dtype, Scratch& scratch) {
  if (IsUsable(images, dtype)) return images;
  return Room(shape.elements(), dtype, scratch);
}

cudnnDataType_t TypeOf(Dtype dtype) {
  if (dtype == Dtype::kFp32) return CUDNN_DATA_FLOAT;
  return dtype == Dtype::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

absl::Status DescribeImages(ImageShape shape, Dtype dtype, cudnnTensorDescriptor_t* tensor) {
  RETURN_IF_ERROR(ToStatus(cudnnCreateTensorDescriptor(tensor), "cudnnCreateTensorDescriptor"));
  return ToStatus(cudnnSetTensor4dDescriptor(*tensor, CUDNN_TENSOR_NHWC, TypeOf(dtype), shape.count,
                                             shape.channels, shape.height, shape.width),
                  "cudnnSetTensor4dDescriptor");
}

absl::StatusOr<Descriptors> Describe(ConvolutionShape shape, Dtype dtype, cudnnMathType_t math) {
  Descriptors d;
  RETURN_IF_ERROR(DescribeImages(shape.input, dtype, d.x.out()));
  RETURN_IF_ERROR(DescribeImages(shape.output(), dtype, d.y.out()));
  RETURN_IF_ERROR(
      ToStatus(cudnnCreateFilterDescriptor(d.filter.out()), "cudnnCreateFilterDescriptor"));
  RETURN_IF_ERROR(ToStatus(
      cudnnSetFilter4dDescriptor(d.filter.get(), TypeOf(dtype), CUDNN_TENSOR_NHWC, shape.filters,
                                 shape.filter_channels(), shape.kernel, shape.kernel),
      "cudnnSetFilter4dDescriptor"));
  RETURN_IF_ERROR(ToStatus(cudnnCreateConvolutionDescriptor(d.operation.out()),
                           "cudnnCreateConvolutionDescriptor"));
  RETURN_IF_ERROR(ToStatus(
      cudnnSetConvolution2dDescriptor(d.operation.get(), shape.padding, shape.padding, shape.stride,
                                      shape.stride, /*dilation_h=*/1, /*dilation_w=*/1,
                                      CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
      "cudnnSetConvolution2dDescriptor"));
  RETURN_IF_ERROR(ToStatus(
      cudnnSetConvolutionGroupCount(d.operation.get(), shape.depthwise ? shape.filters : 1),
      "cudnnSetConvolutionGroupCount"));
  RETURN_IF_ERROR(ToStatus(cudnnSetConvolutionMathType(d.operation.get(), math),
                           "cudnnSetConvolutionMathType"));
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
  ASSIGN_OR_RETURN(x, Readable(shape.input, x, s.dtype, input_));
  ASSIGN_OR_RETURN(const Values result, Writable(shape.output(), y, s.dtype, output_));
  RETURN_IF_ERROR(ToStatus(
      cudnnConvolutionForward(handle_.get(), &kOne, s.x.get(), x.data(), s.filter.get(),
                              filter.data(), s.operation.get(), kForwardAlgorithm, s.workspace,
                              s.workspace_bytes, &kZero, s.y.get(), result.data()),
      "cudnnConvolutionForward"));
  return Copy(shape.output(), result, y);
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
  ASSIGN_OR_RETURN(d_y, Readable(shape.output(), d_y, s.dtype, output_));
  ASSIGN_OR_RETURN(const Values result, Writable(shape.input, d_x, s.dtype, input_));
  const bool adds = mode == WriteMode::kAdd;
  if (adds) RETURN_IF_ERROR(Copy(shape.input, d_x, result));
  RETURN_IF_ERROR(ToStatus(cudnnConvolutionBackwardData(
                               handle_.get(), &kOne, s.filter.get(), filter.data(), s.y.get(),
                               d_y.data(), s.operation.get(), kBackwardInputAlgorithm, s.workspace,
                               s.workspace_bytes, adds ? &kOne : &kZero, s.x.get(), result.data()),
                           "cudnnConvolutionBackwardData"));
  return Copy(shape.input, result, d_x);
}

// These calls give a gradient in the images' element, so the images are widened for it.
absl::Status Convolution::BackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                          float* d_weight) {
  const auto query = [&](const Setup& s, size_t* bytes) {
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle_.get(), s.x.get(), s.y.get(),
                                                          s.operation.get(), s.filter.get(),
                                                          kBackwardWeightsAlgorithm, bytes);
  };
  ASSIGN_OR_RETURN(const Setup s, SetUp(shape, x.dtype(), Dtype::kFp32, query));
  ASSIGN_OR_RETURN(float* d_filter, filter_.Reserve(shape.weights()));
  ASSIGN_OR_RETURN(x, Readable(shape.input, x, s.dtype, input_));
  ASSIGN_OR_RETURN(d_y, Readable(shape.output(), d_y, s.dtype, output_));
  RETURN_IF_ERROR(ToStatus(cudnnConvolutionBackwardFilter(
                               handle_.get(), &kOne, s.x.get(), x.data(), s.y.get(), d_y.data(),
                               s.operation.get(), kBackwardWeightsAlgorithm, s.workspace,
                               s.workspace_bytes, &kZero, s.filter.get(), d_filter),
                           "cudnnConvolutionBackwardFilter"));
  return ToStatus(kernels::Transpose(stream_.handle(), shape.filters, shape.kernel * shape.kernel,
                                     shape.filter_channels(), d_filter, WriteMode::kAdd, d_weight),
                  "transposing filters");
}

absl::StatusOr<Convolution::Setup> Convolution::SetUp(ConvolutionShape shape, Dtype given,
                                                      Dtype wanted, Query query) {
  if (handle_ == nullptr) {
    cudnnHandle_t handle = nullptr;
    RETURN_IF_ERROR(ToStatus(cudnnCreate(&handle), "cudnnCreate"));
    handle_ = stream_.Own(handle, cudnnDestroy);
    RETURN_IF_ERROR(ToStatus(cudnnSetStream(handle, stream_.handle()), "cudnnSetStream"));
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
  ASSIGN_OR_RETURN(const Values filter, Room(shape.weights(), dtype, filter_));
  RETURN_IF_ERROR(
      ToStatus(kernels::Transpose(stream_.handle(), shape.filters, shape.filter_channels(),
                                  shape.kernel * shape.kernel, weight, WriteMode::kSet, filter),
               "transposing filters"));
  return filter;
}

absl::StatusOr<ConstValues> Convolution::Readable(ImageShape shape, ConstValues images, Dtype dtype,
                                                  Scratch& scratch) {
  if (IsUsable(images, dtype)) return images;
  ASSIGN_OR_RETURN(const Values copy, Room(shape.elements(), dtype, scratch));
  RETURN_IF_ERROR(Copy(shape, images, copy));
  return ConstValues(copy);
}

absl::Status Convolution::Copy(ImageShape shape, ConstValues from, Values to) {
  if (from.data() == to.data()) return absl::OkStatus();
  return ToStatus(kernels::Convert(stream_.handle(), shape.elements(), from, to),
                  "converting images");
}

}  // namespace shoal
