// Runs kernels. Blocks run one after another and each thread is a fiber. A lane runs until it needs
// its warp, and a warp until it needs its block, which is as far out of step as hardware may get: a
// missing barrier gives a wrong result in one of the two orders.
#ifndef TESTS_CUDA_EMULATOR_GRID_H_
#define TESTS_CUDA_EMULATOR_GRID_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

// The running thread's coordinates, under CUDA's names.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;

namespace shoal::emulator {

inline constexpr int kWarpSize = 32;

struct PointerArgument {
  const void* address;
  size_t alignment;
};

// Queues `thread` to run once for each thread of the grid. `pointers` must be null or the GPU's
// own.
cudaError_t LaunchGrid(const cudaLaunchConfig_t& config, std::span<const PointerArgument> pointers,
                       std::function<void()> thread);

// The rest is for the running thread. All threads that synchronise must come from the same source
// `line`.

// Waits for the whole block, and returns whether any thread's `vote` was true.
bool SyncBlock(bool vote, int line);
// Waits for the whole warp, and returns each lane's `value`, good until this lane next waits.
const std::array<uint64_t, kWarpSize>& SyncWarp(unsigned mask, uint64_t value, int line);
int LaneIndex();
// The block's shared memory, which is poisoned anew for each block.
void* BlockSharedMemory();

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_GRID_H_
