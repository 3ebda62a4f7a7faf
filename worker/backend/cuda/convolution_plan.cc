#include "worker/backend/cuda/convolution_plan.h"

#include <algorithm>
#include <array>
#include <initializer_list>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"

namespace shoal::cuda {
namespace {

// An algorithm that needs more than this is tried only after those that need less.
constexpr size_t kModestWorkspaceBytes = size_t{256} << 20;

// cuDNN has at most eight algorithms for a pass, and may list each with and without tensor cores.
constexpr int kMaxListed = 16;

cudnnDataType_t TypeOf(Dtype dtype) {
  if (dtype == Dtype::kFp32) return CUDNN_DATA_FLOAT;
  return dtype == Dtype::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

absl::Status DescribeImages(ImageShape shape, Dtype dtype, cudnnTensorDescriptor_t* tensor) {
  RETURN_IF_ERROR(CUDA_CALL(cudnnCreateTensorDescriptor, tensor));
  return CUDA_CALL(cudnnSetTensor4dDescriptor, *tensor, CUDNN_TENSOR_NHWC, TypeOf(dtype),
                   shape.count, shape.channels, shape.height, shape.width);
}

absl::StatusOr<ConvolutionDescriptors> Describe(ConvolutionShape shape, Dtype dtype,
                                                cudnnMathType_t math) {
  ConvolutionDescriptors d;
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

// Returns the algorithms among `accurate` that cuDNN lists as deterministic, in its order, and then
// the first of `accurate`, which the manual offers for all channels-last images. `list` and
// `size_workspace` are the pass's two queries, and `problem` is their leading arguments.
template <typename Listed, typename List, typename SizeWorkspace, typename... Problem>
absl::StatusOr<std::vector<ConvolutionPlan::Algorithm>> FindAlgorithms(
    std::initializer_list<decltype(Listed::algo)> accurate, List list, SizeWorkspace size_workspace,
    Problem... problem) {
  std::array<Listed, kMaxListed> listed = {};
  int count = 0;
  if (list(problem..., kMaxListed, &count, listed.data()) != CUDNN_STATUS_SUCCESS) count = 0;
  std::vector<decltype(Listed::algo)> ids;
  for (int i = 0; i < count; ++i) {
    if (listed[i].status == CUDNN_STATUS_SUCCESS && listed[i].determinism == CUDNN_DETERMINISTIC &&
        std::ranges::count(accurate, listed[i].algo) > 0) {
      ids.push_back(listed[i].algo);
    }
  }
  ids.push_back(*accurate.begin());

  std::vector<ConvolutionPlan::Algorithm> algorithms;
  for (const auto id : ids) {
    if (std::ranges::count(algorithms, static_cast<int>(id), &ConvolutionPlan::Algorithm::id) > 0) {
      continue;
    }
    // The list's own figure may be for another math type than the descriptor's.
    size_t bytes = 0;
    const cudnnStatus_t code = size_workspace(problem..., id, &bytes);
    if (IsRefusal(code)) continue;
    RETURN_IF_ERROR(ToStatus(code, "finding the workspace of a cuDNN convolution"));
    algorithms.push_back({id, bytes});
  }
  std::ranges::stable_partition(algorithms, [](const ConvolutionPlan::Algorithm& algorithm) {
    return algorithm.workspace_bytes <= kModestWorkspaceBytes;
  });
  return algorithms;
}

absl::StatusOr<std::vector<ConvolutionPlan::Algorithm>> AlgorithmsOf(
    cudnnHandle_t handle, ConvolutionPass pass, const ConvolutionDescriptors& d) {
  if (pass == ConvolutionPass::kForward) {
    return FindAlgorithms<cudnnConvolutionFwdAlgoPerf_t>(
        {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
         CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
        cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize, handle,
        d.x.get(), d.filter.get(), d.operation.get(), d.y.get());
  }
  if (pass == ConvolutionPass::kBackwardInput) {
    return FindAlgorithms<cudnnConvolutionBwdDataAlgoPerf_t>(
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0},
        cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionBackwardDataWorkspaceSize,
        handle, d.filter.get(), d.y.get(), d.operation.get(), d.x.get());
  }
  return FindAlgorithms<cudnnConvolutionBwdFilterAlgoPerf_t>(
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
       CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3},
      cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnGetConvolutionBackwardFilterWorkspaceSize,
      handle, d.x.get(), d.y.get(), d.operation.get(), d.filter.get());
}

}  // namespace

absl::StatusOr<ConvolutionPlan> MakeConvolutionPlan(cudnnHandle_t handle, ConvolutionPass pass,
                                                    ConvolutionShape shape, Dtype dtype,
                                                    cudnnMathType_t math) {
  ASSIGN_OR_RETURN(ConvolutionDescriptors descriptors, Describe(shape, dtype, math));
  ASSIGN_OR_RETURN(std::vector<ConvolutionPlan::Algorithm> algorithms,
                   AlgorithmsOf(handle, pass, descriptors));
  return ConvolutionPlan{dtype, std::move(descriptors), std::move(algorithms)};
}

}  // namespace shoal::cuda
