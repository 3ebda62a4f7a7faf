// Stand-ins for cuDNN's convolutions: channels-last cross-correlation without dilation,
// by the deterministic algorithms that the manual lists for that layout. As on hardware, operands
// are cut to TF32 unless that is forbidden. What cuDNN offers in 16 bits depends on its version, so
// here it refuses bf16 with an odd number of channels. Its lists of algorithms begin with ones that
// use atomics or lose accuracy, and calling one of those ends the process.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "tests/cuda_emulator/guarded_buffer.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/numbers.h"
#include "tests/cuda_emulator/streams.h"

namespace emulator = shoal::emulator;

struct cudnnContext {
  int gpu;
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  int64_t Index(int image, int row, int column) const {
    return ((int64_t{image} * h + row) * w + column) * c;
  }
  int64_t size() const { return Index(n, 0, 0); }

  int n = 0;
  int c = 0;
  int h = 0;
  int w = 0;
  cudaDataType type = CUDA_R_32F;
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  bool set = false;
  int pad_h = 0;
  int pad_w = 0;
  int stride_h = 1;
  int stride_w = 1;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

constexpr size_t kWorkspaceBytes = 1001;

// The three passes are the derivatives of one sum of x * w * y by each of its factors.
enum Factor { kX, kW, kY };

enum class Standing { kFirstChoice, kSecondChoice, kUsesAtomics, kLosesAccuracy, kNotOffered };

struct Problem {
  std::array<cudnnTensorStruct, 3> shapes;  // Indexed by Factor.
  cudnnConvolutionStruct convolution;
  Standing algorithm = Standing::kFirstChoice;

  cudnnStatus_t Check() const {
    const auto& [x, w, y] = shapes;
    const cudnnConvolutionStruct& c = convolution;
    if (!c.set || y.size() <= 0 || x.n != y.n || x.c != w.c * c.groups || w.n != y.c ||
        w.n % c.groups != 0 || y.h != 1 + (x.h + 2 * c.pad_h - w.h) / c.stride_h ||
        y.w != 1 + (x.w + 2 * c.pad_w - w.w) / c.stride_w || x.type != w.type || x.type != y.type) {
      return CUDNN_STATUS_BAD_PARAM;
    }
    if (x.type == CUDA_R_16BF && (!emulator::HasAmpere() || x.c % 2 != 0)) {
      return CUDNN_STATUS_NOT_SUPPORTED;
    }
    return algorithm == Standing::kNotOffered ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
  }
};

Standing StandingOf(cudnnConvolutionFwdAlgo_t algorithm) {
  if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) return Standing::kFirstChoice;
  if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM) return Standing::kSecondChoice;
  if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED) return Standing::kLosesAccuracy;
  return Standing::kNotOffered;
}
Standing StandingOf(cudnnConvolutionBwdDataAlgo_t algorithm) {
  if (algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1) return Standing::kFirstChoice;
  if (algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0) return Standing::kUsesAtomics;
  return Standing::kNotOffered;
}
Standing StandingOf(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  if (algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1) return Standing::kFirstChoice;
  if (algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0) return Standing::kUsesAtomics;
  return Standing::kNotOffered;
}

// Answers a query for the algorithms of a pass with `listed`.
template <typename Result>
cudnnStatus_t List(Problem problem, std::initializer_list<decltype(Result::algo)> listed,
                   int wanted, int* found, Result* results) {
  ++emulator::algorithm_searches;
  if (emulator::HasFault(emulator::kCudnnNoList)) return CUDNN_STATUS_NOT_SUPPORTED;
  if (problem.Check() == CUDNN_STATUS_BAD_PARAM || wanted < 1) return CUDNN_STATUS_BAD_PARAM;
  *found = std::min(wanted, static_cast<int>(listed.size()));
  for (int i = 0; i < *found; ++i) {
    problem.algorithm = StandingOf(listed.begin()[i]);
    results[i] = {.algo = listed.begin()[i],
                  .status = problem.Check(),
                  .memory = kWorkspaceBytes,
                  .determinism = problem.algorithm == Standing::kUsesAtomics
                                     ? CUDNN_NON_DETERMINISTIC
                                     : CUDNN_DETERMINISTIC,
                  .mathType = problem.convolution.math};
  }
  return CUDNN_STATUS_SUCCESS;
}

// The derivative by `result`, from the other two of `data`.
std::vector<double> Convolve(const Problem& problem, const std::array<const void*, 3>& data,
                             Factor result) {
  const auto& [x, w, y] = problem.shapes;
  const int first = (result + 1) % 3;
  const int second = (result + 2) % 3;
  const auto read = [&](int factor) {
    std::vector<float> values(problem.shapes[factor].size());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = emulator::Read(problem.shapes[factor].type, data[factor], i);
    }
    if (problem.convolution.math != CUDNN_FMA_MATH && emulator::HasAmpere()) {
      for (float& value : values) value = emulator::CutToTf32(value);
    }
    return values;
  };
  const std::vector<float> left = read(first);
  const std::vector<float> right = read(second);
  std::vector<double> sums(problem.shapes[result].size());
  const cudnnConvolutionStruct& c = problem.convolution;
  constexpr std::array<int, 3> kSteps = {1, 1, 0};
  for (int64_t i = 0; i < y.size(); ++i) {
    const int filter = static_cast<int>(i % y.c);
    const int column = static_cast<int>(i / y.c % y.w);
    const int row = static_cast<int>(i / y.c / y.w % y.h);
    const int image = static_cast<int>(i / y.c / y.w / y.h);
    const int first_channel = filter / (w.n / c.groups) * w.c;
    for (int tap = 0; tap < w.h * w.w; ++tap) {
      const int x_row = row * c.stride_h - c.pad_h + tap / w.w;
      const int x_column = column * c.stride_w - c.pad_w + tap % w.w;
      if (x_row < 0 || x_row >= x.h || x_column < 0 || x_column >= x.w) continue;
      const std::array<int64_t, 3> at = {x.Index(image, x_row, x_column) + first_channel,
                                         w.Index(filter, tap / w.w, tap % w.w), i};
      for (int k = 0; k < w.c; ++k) {
        sums[at[result] + k * kSteps[result]] +=
            left[at[first] + k * kSteps[first]] * right[at[second] + k * kSteps[second]];
      }
    }
  }
  return sums;
}

struct Call {
  cudnnHandle_t handle;
  const void* alpha;
  const void* beta;
  void* workspace;
  size_t workspace_bytes;
};

cudnnStatus_t Queue(const Call& call, const Problem& problem,
                    const std::array<const void*, 3>& data, Factor result) {
  const auto lock = emulator::Lock();
  const int gpu = emulator::GpuOf(call.handle->stream);
  emulator::Require(gpu == call.handle->gpu && gpu == emulator::CurrentGpu(),
                    "cuDNN's handle and stream are not both of the current GPU");
  if (problem.Check() != CUDNN_STATUS_SUCCESS) return problem.Check();
  emulator::Require(
      problem.algorithm != Standing::kUsesAtomics && problem.algorithm != Standing::kLosesAccuracy,
      "a convolution's algorithm uses atomics or loses accuracy");
  const bool first_choice = problem.algorithm == Standing::kFirstChoice;
  if (emulator::HasFault(emulator::kNoCudnn) || emulator::HasFault(emulator::kCudnnRefusal) ||
      (first_choice && emulator::HasFault(emulator::kCudnnFirstChoice)) ||
      (problem.shapes[kX].type != CUDA_R_32F && emulator::HasFault(emulator::kCudnn16Bits))) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  if (call.workspace_bytes < kWorkspaceBytes) return CUDNN_STATUS_BAD_PARAM;
  emulator::RequireMemory(gpu, call.workspace, call.workspace_bytes, 16, "cuDNN's workspace");
  for (const Factor factor : {kX, kW, kY}) {
    emulator::RequireMemory(
        gpu, data[factor],
        problem.shapes[factor].size() * emulator::BytesOf(problem.shapes[factor].type), 16,
        "a tensor of a convolution");
  }
  const float alpha = *static_cast<const float*>(call.alpha);
  const float beta = *static_cast<const float*>(call.beta);
  emulator::Enqueue(call.handle->stream, "a convolution", [=] {
    emulator::Poison({static_cast<std::byte*>(call.workspace), kWorkspaceBytes});
    void* const out = const_cast<void*>(data[result]);
    const cudaDataType type = problem.shapes[result].type;
    const std::vector<double> sums = Convolve(problem, data, result);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const float kept = beta == 0 ? 0 : beta * emulator::Read(type, out, i);
      emulator::Write(static_cast<float>(alpha * sums[i] + kept), type, out, i);
    }
  });
  ++emulator::queued_convolutions;
  return first_choice && emulator::HasFault(emulator::kLateFailure) ? CUDNN_STATUS_EXECUTION_FAILED
                                                                    : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t WorkspaceSize(const Problem& problem, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return problem.Check();
}

cudnnStatus_t SetShape(cudnnTensorStruct& tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                       cudnnTensorStruct shape) {
  emulator::Require(format == CUDNN_TENSOR_NHWC, "only channels-last tensors are emulated");
  if (type == CUDNN_DATA_BFLOAT16) shape.type = CUDA_R_16BF;
  if (type == CUDNN_DATA_HALF) shape.type = CUDA_R_16F;
  emulator::Require(type == CUDNN_DATA_FLOAT || shape.type != CUDA_R_32F,
                    "this type is not emulated");
  if (shape.n < 1 || shape.c < 1 || shape.h < 1 || shape.w < 1) return CUDNN_STATUS_BAD_PARAM;
  if (shape.size() > INT32_MAX) return CUDNN_STATUS_NOT_SUPPORTED;
  tensor = shape;
  return CUDNN_STATUS_SUCCESS;
}

// Every other call needs something that this creates.
template <typename T>
cudnnStatus_t Create(T** handle, T value = {}) {
  if (emulator::HasFault(emulator::kNoCudnn)) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new T(value);
  return CUDNN_STATUS_SUCCESS;
}

template <typename T>
cudnnStatus_t Destroy(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

size_t cudnnGetVersion() { return emulator::HasFault(emulator::kNoCudnn) ? 0 : CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_NOT_INITIALIZED) return "CUDNN_STATUS_NOT_INITIALIZED";
  if (status == CUDNN_STATUS_EXECUTION_FAILED) return "CUDNN_STATUS_EXECUTION_FAILED";
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Create(handle, {emulator::CurrentGpu()});
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const auto lock = emulator::Lock();
  emulator::FinishAll(handle->gpu);
  return Destroy(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* d) { return Create(d); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t d) { return Destroy(d); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* d) { return Create(d); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t d) { return Destroy(d); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* d) {
  return Create(d);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t d) {
  return Destroy(d);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return SetShape(*tensor, format, type, {n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return SetShape(*filter, format, type, {k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  emulator::Require(dilation_h == 1 && dilation_w == 1 && mode == CUDNN_CROSS_CORRELATION &&
                        type == CUDNN_DATA_FLOAT,
                    "this kind of convolution is not emulated");
  if (pad_h < 0 || pad_w < 0 || u < 1 || v < 1) return CUDNN_STATUS_BAD_PARAM;
  *convolution = {true, pad_h, pad_w, u, v, convolution->groups, convolution->math};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  if (groups < 1) return CUDNN_STATUS_BAD_PARAM;
  convolution->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                          cudnnMathType_t math) {
  convolution->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int wanted, int* found,
    cudnnConvolutionFwdAlgoPerf_t* results) {
  return List({{*x, *w, *y}, *convolution},
              {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
               CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
               CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
              wanted, found, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x, int wanted, int* found,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return List({{*x, *w, *y}, *convolution},
              {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
               CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT},
              wanted, found, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w, int wanted, int* found,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return List({{*x, *w, *y}, *convolution},
              {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
               CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3},
              wanted, found, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize({{*x, *w, *y}, *convolution, StandingOf(algorithm)}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize({{*x, *w, *y}, *convolution, StandingOf(algorithm)}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize({{*x, *w, *y}, *convolution, StandingOf(algorithm)}, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_shape, const void* x,
                                      cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_shape, void* y) {
  return Queue({handle, alpha, beta, workspace, workspace_bytes},
               {{*x_shape, *w_shape, *y_shape}, *convolution, StandingOf(algorithm)}, {x, w, y},
               kY);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_shape, const void* w,
                                           cudnnTensorDescriptor_t y_shape, const void* d_y,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t workspace_bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_shape, void* d_x) {
  return Queue({handle, alpha, beta, workspace, workspace_bytes},
               {{*x_shape, *w_shape, *y_shape}, *convolution, StandingOf(algorithm)}, {d_x, w, d_y},
               kX);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape, const void* x,
    cudnnTensorDescriptor_t y_shape, const void* d_y, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, size_t workspace_bytes,
    const void* beta, cudnnFilterDescriptor_t w_shape, void* d_w) {
  return Queue({handle, alpha, beta, workspace, workspace_bytes},
               {{*x_shape, *w_shape, *y_shape}, *convolution, StandingOf(algorithm)}, {x, d_w, d_y},
               kW);
}
