// Plants the mistakes that CUDA code makes, and shows that the emulator catches each.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda::kernels {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

struct Target {
  int index;
  float* values;
};

__global__ void AddKernel(Target target, float value) {
  if (threadIdx.x == 0) target.values[target.index] += value;
}

__global__ void SharedStoreKernel(int index) { (&SharedMemory<float>())[index] = 1; }

enum class Barrier { kNone, kWarp, kBlock };

// Thread 0 hands a value to thread `reader`.
__global__ void HandOverKernel(Barrier barrier, unsigned reader, float* result) {
  if (threadIdx.x == 0) SharedMemory<float>() = 42;
  if (barrier == Barrier::kWarp) __syncwarp();
  if (barrier == Barrier::kBlock) __syncthreads();
  if (threadIdx.x == reader) *result = SharedMemory<float>();
}

__global__ void PartialBarrierKernel(unsigned threads) {
  if (threadIdx.x < threads) __syncthreads();
}

// Each lane writes half a row of ones, and the warp squares the matrix.
__global__ void SquareKernel(bool barrier, int offset, float* result) {
  namespace wmma = nvcuda::wmma;
  if (Warp() != 0) return;
  __half* const matrix = &SharedMemory<__half>() + offset;
  for (int i = 0; i < 8; ++i) matrix[Lane() * 8 + i] = 1.0F;
  if (barrier) __syncwarp();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::load_matrix_sync(left, matrix, 16);
  wmma::load_matrix_sync(right, matrix, 16);
  wmma::fill_fragment(sums, 0.0F);
  wmma::mma_sync(sums, left, right, sums);
  wmma::store_matrix_sync(result, sums, 16, wmma::mem_row_major);
}

class Gpu {
 public:
  explicit Gpu(int ordinal = 0) : stream_(Stream::Create(ordinal, absl::Minutes(1)).value()) {}

  cudaStream_t stream() const { return stream_->handle(); }
  Device& device() { return *device_; }

  float* Allocate(size_t count) {
    memory_.push_back(device_->Allocate(count * sizeof(float)).value());
    return reinterpret_cast<float*>(memory_.back().get());
  }
  float* Upload(const std::vector<float>& values) {
    float* address = Allocate(values.size());
    device_->CopyToDevice(values.data(), values.size() * sizeof(float), address);
    CHECK_OK(device_->Synchronize());
    return address;
  }
  std::vector<float> Download(const float* address, size_t count) {
    std::vector<float> values(count);
    device_->CopyToHost(address, count * sizeof(float), values.data());
    CHECK_OK(device_->Synchronize());
    return values;
  }
  template <typename Kernel, typename... Arguments>
  void Run(Kernel kernel, Arguments... arguments) {
    CHECK(Launch(kernel, {dim3(1), sizeof(float)}, stream(), arguments...) == cudaSuccess);
    CHECK_OK(device_->Synchronize());
  }

 private:
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Device> device_ = MakeDevice(*stream_).value();
  std::vector<DeviceMemory> memory_;
};

TEST(PlantedBugDeathTest, WriteOutOfBounds) {
  Gpu gpu;
  float* values = gpu.Upload({1, 2, 3});
  gpu.Run(AddKernel, Target{2, values}, 1.0F);
  EXPECT_THAT(gpu.Download(values, 3), ElementsAre(1, 2, 4));
  for (const int index : {3, -1, 64, 30'522, -30'522}) {
    EXPECT_DEATH(gpu.Run(AddKernel, Target{index, values}, 0.0F), "CUDA emulator: .*out of bounds");
  }
}

TEST(PlantedBugDeathTest, WriteBeyondSharedMemory) {
  Gpu gpu;
  gpu.Run(SharedStoreKernel, 0);
  EXPECT_DEATH(gpu.Run(SharedStoreKernel, 1), "out of bounds, beside its shared memory");
}

TEST(PlantedBugTest, MissingBarrier) {
  Gpu gpu;
  float* result = gpu.Allocate(1);
  const auto works = [&](Barrier barrier, unsigned reader) {
    return std::ranges::all_of(std::array{"forward", "reverse"}, [&](const char* name) {
      const auto order = emulator::WithOrder(name);
      gpu.Run(HandOverKernel, barrier, reader, result);
      return gpu.Download(result, 1)[0] == 42;
    });
  };
  EXPECT_TRUE(works(Barrier::kBlock, kLanes));
  EXPECT_FALSE(works(Barrier::kWarp, kLanes));
  EXPECT_TRUE(works(Barrier::kWarp, 1));
  EXPECT_FALSE(works(Barrier::kNone, 1));
}

TEST(PlantedBugDeathTest, BarrierThatSomeThreadsSkip) {
  Gpu gpu;
  gpu.Run(PartialBarrierKernel, kThreads);
  EXPECT_DEATH(gpu.Run(PartialBarrierKernel, kLanes), "warps of a block did not all reach");
  EXPECT_DEATH(gpu.Run(PartialBarrierKernel, 1), "lanes of a warp did not all reach");
}

TEST(PlantedBugDeathTest, TensorCoresReadTooEarlyOrOffAlignment) {
  Gpu gpu;
  float* result = gpu.Allocate(256);
  const auto square = [&](bool barrier, int offset) {
    CHECK(Launch(SquareKernel, {dim3(1), 1024}, gpu.stream(), barrier, offset, result) ==
          cudaSuccess);
    return gpu.Download(result, 256);
  };
  EXPECT_THAT(square(true, 16), Each(16));
  EXPECT_THAT(square(false, 16), testing::Contains(IsNan()));
  EXPECT_DEATH(square(true, 8), "not aligned to 32 bytes");
}

TEST(PlantedBugTest, MissingStreamWait) {
  for (const bool wait : {true, false}) {
    Gpu producer;
    Gpu consumer;
    float* value = producer.Upload({1});
    ASSERT_EQ(Launch(AddKernel, {dim3(1)}, producer.stream(), Target{0, value}, 1.0F), cudaSuccess);
    cudaEvent_t added = nullptr;
    ASSERT_EQ(cudaEventCreateWithFlags(&added, cudaEventDisableTiming), cudaSuccess);
    ASSERT_EQ(cudaEventRecord(added, producer.stream()), cudaSuccess);
    if (wait) cudaStreamWaitEvent(consumer.stream(), added);
    EXPECT_THAT(consumer.Download(value, 1), ElementsAre(wait ? 2 : 1));
    cudaEventDestroy(added);
  }
}

// D = A * B by cuBLASLt, for column-major matrices of 2x`k` and `k`x`n`, with default preferences.
cublasStatus_t Multiply(Gpu& gpu, int n, int k, const float* a, const float* b, float* d,
                        bool swap_layouts = false) {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDescOpaque_t operation = {};
  cublasLtMatmulPreferenceOpaque_t preference = {};
  std::array<cublasLtMatrixLayoutOpaque_t, 3> layouts = {};
  auto* a_layout = layouts.data();
  auto* b_layout = &layouts[1];
  auto* d_layout = &layouts[2];
  cublasLtCreate(&handle);
  cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulPreferenceInit(&preference);
  cublasLtMatrixLayoutInit(a_layout, CUDA_R_32F, 2, k, 2);
  cublasLtMatrixLayoutInit(b_layout, CUDA_R_32F, k, n, k);
  cublasLtMatrixLayoutInit(d_layout, CUDA_R_32F, 2, n, 2);
  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, &operation, a_layout, b_layout, d_layout, d_layout,
                                 &preference, 1, &best, &found);
  if (swap_layouts) std::swap(a_layout, b_layout);
  const float alpha = 1;
  const float beta = 0;
  const cublasStatus_t status =
      cublasLtMatmul(handle, &operation, &alpha, a, a_layout, b, b_layout, &beta, d, d_layout, d,
                     d_layout, &best.algo, nullptr, 0, gpu.stream());
  cublasLtDestroy(handle);
  return status;
}

TEST(PlantedBugDeathTest, SwappedCublasLtOperands) {
  Gpu gpu;
  const float* square = gpu.Upload({1, 2, 3, 4});
  const float* wide = gpu.Upload({5, 6, 7, 8, 9, 10});
  float* d = gpu.Allocate(6);
  ASSERT_EQ(Multiply(gpu, 3, 2, square, wide, d), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(gpu.Download(d, 6), ElementsAre(23, 34, 31, 46, 39, 58));
  EXPECT_DEATH(Multiply(gpu, 3, 2, wide, square, d), "a matrix of cublasLtMatmul is out of bounds");
  EXPECT_EQ(Multiply(gpu, 3, 2, wide, square, d, /*swap_layouts=*/true),
            CUBLAS_STATUS_INVALID_VALUE);
  // Where the shapes allow the swap, it shows in the values.
  ASSERT_EQ(Multiply(gpu, 2, 2, wide, square, d), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(gpu.Download(d, 4), ElementsAre(19, 22, 43, 50));
}

TEST(PlantedBugDeathTest, AlignmentNotToldToTheHeuristic) {
  Gpu gpu;
  const float* a = gpu.Allocate(5);
  EXPECT_DEATH(Multiply(gpu, 2, 2, a + 1, a, gpu.Allocate(4)), "not aligned to 16 bytes");
}

TEST(PlantedBugDeathTest, PointerFromTheWrongPlace) {
  const auto gpus = emulator::WithGpus(2);
  Gpu other(1);
  float* elsewhere = other.Allocate(1);
  Gpu gpu(0);
  float* here = gpu.Allocate(1);
  float on_host = 0;
  EXPECT_DEATH(gpu.Run(AddKernel, Target{0, &on_host}, 1.0F), "not in the memory of GPU 0");
  EXPECT_DEATH(gpu.Run(AddKernel, Target{0, elsewhere}, 1.0F), "not in the memory of GPU 0");
  EXPECT_DEATH(*static_cast<volatile float*>(here) = 1, "touched by the host");
  EXPECT_DEATH(cudaMemcpyAsync(here, &on_host, 4, cudaMemcpyHostToDevice, gpu.stream()),
               "not in pinned memory");
  EXPECT_EQ(Launch(AddKernel, {dim3(1)}, other.stream(), Target{0, elsewhere}, 1.0F),
            cudaErrorInvalidResourceHandle);
}

TEST(PlantedBugTest, ReadOfFreshMemory) {
  Gpu gpu;
  EXPECT_THAT(gpu.Download(gpu.Allocate(9), 9), Each(IsNan()));
}

TEST(PlantedBugTest, LaunchBeyondTheLimits) {
  const Gpu gpu;
  const auto launch = [&](Grid grid) { return Launch(SharedStoreKernel, grid, gpu.stream(), 0); };
  EXPECT_EQ(launch({dim3(1), 48 << 10}), cudaSuccess);
  EXPECT_EQ(launch({dim3(1), (48 << 10) + 1}), cudaErrorInvalidValue);
  EXPECT_EQ(launch({dim3(0), 4}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch({dim3(1, 65'536), 4}), cudaErrorInvalidConfiguration);
}

}  // namespace
}  // namespace shoal::cuda::kernels
