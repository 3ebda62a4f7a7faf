// cuDNN's backward passes take channels-last images only with channels-last filters, so filters are
// transposed on their way in and out.
#include "worker/backend/cuda/convolution.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

// cuDNN picks a kernel before it sees the pointers, and some of them load 16 bytes at a time.
constexpr size_t kAlignment = 16;

constexpr float kOne = 1;
constexpr float kZero = 0;

}  // namespace

absl::Status Convolution::Forward(ConvolutionShape shape, ConstValues x, const float* weight,
                                  Values y) {
  const auto with_cudnn = [&](const ConvolutionPlan& plan) -> absl::Status {
    const ConvolutionDescriptors& d = plan.descriptors;
    ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, plan.dtype));
    ASSIGN_OR_RETURN(const ConstValues input,
                     input_.Readable(shape.input.elements(), x, plan.dtype, kAlignment));
    ASSIGN_OR_RETURN(const Values result,
                     output_.Writable(shape.output().elements(), y, plan.dtype, kAlignment));
    const auto attempt = [&](int algorithm, void* workspace, size_t bytes) {
      return cudnnConvolutionForward(handle_.get(), &kOne, d.x.get(), input.data(), d.filter.get(),
                                     filter.data(), d.operation.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), workspace,
                                     bytes, &kZero, d.y.get(), result.data());
    };
    RETURN_IF_ERROR(TryAlgorithms(plan, WriteMode::kSet, attempt));
    return ConvertIfApart(stream_, shape.output().elements(), result, y);
  };
  const auto plainly = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, x.dtype()));
    return ToStatus(kernels::PlainConvolutionForward(stream_.handle(), shape, x, filter, y),
                    "PlainConvolutionForward");
  };
  return TryPlans(ConvolutionPass::kForward, shape, x.dtype(), with_cudnn, plainly);
}

absl::Status Convolution::BackwardInput(ConvolutionShape shape, ConstValues d_y,
                                        const float* weight, WriteMode mode, Values d_x) {
  const auto with_cudnn = [&](const ConvolutionPlan& plan) -> absl::Status {
    const ConvolutionDescriptors& d = plan.descriptors;
    ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, plan.dtype));
    ASSIGN_OR_RETURN(const ConstValues d_output,
                     output_.Readable(shape.output().elements(), d_y, plan.dtype, kAlignment));
    ASSIGN_OR_RETURN(const Values result,
                     input_.Writable(shape.input.elements(), d_x, plan.dtype, kAlignment));
    const bool adds = mode == WriteMode::kAdd;
    if (adds) RETURN_IF_ERROR(ConvertIfApart(stream_, shape.input.elements(), d_x, result));
    const auto attempt = [&](int algorithm, void* workspace, size_t bytes) {
      return cudnnConvolutionBackwardData(
          handle_.get(), &kOne, d.filter.get(), filter.data(), d.y.get(), d_output.data(),
          d.operation.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), workspace,
          bytes, adds ? &kOne : &kZero, d.x.get(), result.data());
    };
    RETURN_IF_ERROR(TryAlgorithms(plan, mode, attempt));
    return ConvertIfApart(stream_, shape.input.elements(), result, d_x);
  };
  const auto plainly = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Values filter, ChannelsLast(shape, weight, d_y.dtype()));
    return ToStatus(
        kernels::PlainConvolutionBackwardInput(stream_.handle(), shape, d_y, filter, mode, d_x),
        "PlainConvolutionBackwardInput");
  };
  return TryPlans(ConvolutionPass::kBackwardInput, shape, d_y.dtype(), with_cudnn, plainly);
}

absl::Status Convolution::BackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                          float* d_weight) {
  ASSIGN_OR_RETURN(float* d_filter, filter_.Reserve(shape.weights()));
  const auto with_cudnn = [&](const ConvolutionPlan& plan) -> absl::Status {
    const ConvolutionDescriptors& d = plan.descriptors;
    ASSIGN_OR_RETURN(const ConstValues input,
                     input_.Readable(shape.input.elements(), x, plan.dtype, kAlignment));
    ASSIGN_OR_RETURN(const ConstValues d_output,
                     output_.Readable(shape.output().elements(), d_y, plan.dtype, kAlignment));
    return TryAlgorithms(plan, WriteMode::kSet, [&](int algorithm, void* workspace, size_t bytes) {
      return cudnnConvolutionBackwardFilter(handle_.get(), &kOne, d.x.get(), input.data(),
                                            d.y.get(), d_output.data(), d.operation.get(),
                                            static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm),
                                            workspace, bytes, &kZero, d.filter.get(), d_filter);
    });
  };
  const auto plainly = [&] {
    return ToStatus(
        kernels::PlainConvolutionBackwardFilter(stream_.handle(), shape, x, d_y, d_filter),
        "PlainConvolutionBackwardFilter");
  };
  RETURN_IF_ERROR(
      TryPlans(ConvolutionPass::kBackwardWeights, shape, x.dtype(), with_cudnn, plainly));
  return ToStatus(kernels::Transpose(stream_.handle(), shape.filters, shape.kernel * shape.kernel,
                                     shape.filter_channels(), d_filter, WriteMode::kAdd, d_weight),
                  "transposing filters");
}

absl::Status Convolution::TryPlans(
    ConvolutionPass pass, ConvolutionShape shape, Dtype dtype,
    absl::FunctionRef<absl::Status(const ConvolutionPlan&)> with_cudnn,
    absl::FunctionRef<absl::Status()> plainly) {
  if (handle_ == nullptr) RETURN_IF_ERROR(Start());
  const auto try_plan = [&](Dtype computed, cudnnMathType_t math) -> absl::Status {
    ASSIGN_OR_RETURN(const ConvolutionPlan* plan, CachedPlan(pass, shape, computed, math));
    if (plan->algorithms.empty()) return absl::UnimplementedError("cuDNN has no algorithm");
    return with_cudnn(*plan);
  };
  const bool narrow = dtype != Dtype::kFp32;
  // cuDNN gives the weights' gradient in the images' dtype, so for that they are widened to fp32.
  if (narrow && pass != ConvolutionPass::kBackwardWeights) {
    if (absl::Status status = try_plan(dtype, CUDNN_TENSOR_OP_MATH);
        !absl::IsUnimplemented(status)) {
      return status;
    }
  }
  // The default allows TF32, which holds any 16-bit number exactly.
  absl::Status status =
      try_plan(Dtype::kFp32, tf32_ || narrow ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
  if (!absl::IsUnimplemented(status)) return status;
  if (!std::exchange(warned_, true)) {
    Log(
        absl::StrFormat("WARNING: convolving %dx%dx%d images with %d filters of %dx%d: %s; using a "
                        "plain kernel, which is much slower",
                        shape.input.height, shape.input.width, shape.input.channels, shape.filters,
                        shape.kernel, shape.kernel, status.message()));
  }
  return plainly();
}

absl::Status Convolution::TryAlgorithms(const ConvolutionPlan& plan, WriteMode mode,
                                        Attempt attempt) {
  absl::Status status;
  for (const auto [algorithm, bytes] : plan.algorithms) {
    const absl::StatusOr<float*> workspace = workspace_.Reserve((bytes + 3) / sizeof(float));
    status = workspace.status();
    // A later algorithm may need less, but a deterministic job's choice may not follow free memory.
    if (absl::IsResourceExhausted(status) && !deterministic_) continue;
    RETURN_IF_ERROR(status);
    const cudnnStatus_t code = attempt(algorithm, *workspace, bytes);
    status = ToStatus(code, "a cuDNN convolution");
    // A failure that is no refusal may have added to the result already.
    if (status.ok() || (!IsRefusal(code) && (mode == WriteMode::kAdd || deterministic_))) {
      return status;
    }
    // The next algorithm would take a failed launch's error for its own.
    cudaGetLastError();
  }
  return absl::IsResourceExhausted(status) ? status : absl::UnimplementedError(status.message());
}

absl::StatusOr<const ConvolutionPlan*> Convolution::CachedPlan(ConvolutionPass pass,
                                                               ConvolutionShape shape, Dtype dtype,
                                                               cudnnMathType_t math) {
  const auto [input, filters, kernel, stride, padding, depthwise] = shape;
  const auto [count, height, width, channels] = input;
  const Key key = {
      pass,
      {count, height, width, channels, filters, kernel, stride, padding, depthwise ? 1 : 0},
      dtype,
      math};
  if (const auto found = plans_.find(key); found != plans_.end()) return &found->second;
  ASSIGN_OR_RETURN(ConvolutionPlan plan,
                   MakeConvolutionPlan(handle_.get(), pass, shape, dtype, math));
  if (plans_.size() >= kMaxPlans) plans_.clear();
  return &plans_.emplace(key, std::move(plan)).first->second;
}

absl::Status Convolution::Start() {
  if (cudnnGetVersion() == 0) {
    return absl::FailedPreconditionError(
        "convolutions need cuDNN, but libcudnn.so.9 cannot be loaded; install it or add its folder "
        "to LD_LIBRARY_PATH");
  }
  cudnnHandle_t handle = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(cudnnCreate, &handle));
  handle_ = stream_.Own(handle, cudnnDestroy);
  return CUDA_CALL(cudnnSetStream, handle, stream_.handle());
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
