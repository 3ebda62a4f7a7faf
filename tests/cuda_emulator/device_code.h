// What nvcc gives a .cu file, for the host compiler. Must come before any CUDA header, which would
// otherwise define __shared__; those headers make __global__ and __device__ mean nothing.
#ifndef TESTS_CUDA_EMULATOR_DEVICE_CODE_H_
#define TESTS_CUDA_EMULATOR_DEVICE_CODE_H_

// NOLINTBEGIN(bugprone-reserved-identifier,google-global-names-in-headers): the names are CUDA's.
#define __shared__ static_assert(false, "use SharedMemory(), which can be poisoned and guarded");
#define __launch_bounds__(...)

#include <cuda_runtime.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/cuda_emulator/grid.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/pointer_arguments.h"
#include "tests/cuda_emulator/wmma.h"

using std::isnan;
inline int min(int a, int b) { return a < b ? a : b; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline void __trap() { shoal::emulator::Die("a kernel trapped"); }

// A GPU's arithmetic gives one NaN, whereas x86 passes on the sign and payload of an operand.
inline float WithGpuNan(float value) { return isnan(value) ? __uint_as_float(0x7FFFFFFF) : value; }
// Each of these rounds once, to the nearest, and keeps subnormal numbers.
inline float __fadd_rn(float a, float b) { return WithGpuNan(a + b); }
inline float __fsub_rn(float a, float b) { return WithGpuNan(a - b); }
inline float __fmul_rn(float a, float b) { return WithGpuNan(a * b); }
inline float __fdiv_rn(float a, float b) { return WithGpuNan(a / b); }
inline float __fsqrt_rn(float a) { return WithGpuNan(std::sqrt(a)); }
inline float __fmaf_rn(float a, float b, float c) { return WithGpuNan(std::fma(a, b, c)); }

inline void* EmulatedSharedMemory() { return shoal::emulator::BlockSharedMemory(); }

inline void __syncthreads(int line = __builtin_LINE()) { shoal::emulator::SyncBlock(false, line); }

inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return shoal::emulator::SyncBlock(predicate != 0, line) ? 1 : 0;
}

inline void __syncwarp(unsigned mask = 0xFFFFFFFF, int line = __builtin_LINE()) {
  shoal::emulator::SyncWarp(mask, 0, line);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  const auto& votes = shoal::emulator::SyncWarp(mask, predicate != 0 ? 1 : 0, line);
  unsigned ballot = 0;
  for (size_t lane = 0; lane < votes.size(); ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

inline float __shfl_xor_sync(unsigned mask, float value, int lane_mask) {
  const auto& values = shoal::emulator::SyncWarp(mask, std::bit_cast<uint32_t>(value), __LINE__);
  return std::bit_cast<float>(
      static_cast<uint32_t>(values.at(shoal::emulator::LaneIndex() ^ lane_mask)));
}
// NOLINTEND(bugprone-reserved-identifier,google-global-names-in-headers)

// Takes the place of the template in cuda_runtime.h, which forgets the kernel's type.
#define cudaLaunchKernelEx EmulatedLaunchKernel
template <typename... Parameters, typename... Arguments>
cudaError_t EmulatedLaunchKernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                                 Arguments... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "too many bytes of kernel parameters");
  return [&](Parameters... copies) {
    std::vector<shoal::emulator::PointerArgument> pointers;
    (shoal::emulator::FindPointers(copies, pointers), ...);
    return shoal::emulator::LaunchGrid(*config, pointers, [=] { kernel(copies...); });
  }(arguments...);
}

#endif  // TESTS_CUDA_EMULATOR_DEVICE_CODE_H_
