// A thread's usual share of a row: eight neighbouring numbers, which is one 16-byte access in the
// 16-bit dtypes and one block of dropout. An octet that is cut short or not aligned goes element
// by element, so one kernel serves every shape.
#ifndef WORKER_BACKEND_CUDA_KERNELS_OCTETS_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_OCTETS_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "models/values.h"
#include "worker/backend/cuda/kernels/launch.cuh"

namespace shoal::cuda::kernels {

inline constexpr int kOctet = 8;
using Octet = std::array<float, kOctet>;

// An octet as it is stored. Kernels fetch all that they need before they widen any, so that the
// loads are in flight together.
template <typename T>
struct Packed {
  static constexpr int kQuads = sizeof(T) / 2;
  uint32_t words[4 * kQuads];
};

// Returns launch(pointer), with the pointer typed by its dtype.
template <typename Float, typename Launcher>
cudaError_t WithType(BasicValues<Float> values, const Launcher& launch) {
  if (values.dtype() == Dtype::kBf16) return launch(values.template as<__nv_bfloat16>());
  if (values.dtype() == Dtype::kFp16) return launch(values.template as<__half>());
  return launch(values.floats());
}

__device__ inline bool IsWhole(const void* address, int64_t count) {
  return count >= kOctet && reinterpret_cast<uintptr_t>(address) % sizeof(uint4) == 0;
}

// The next two functions need an address that is aligned to 16 bytes.
template <typename T>
__device__ Packed<T> FetchWhole(const T* from) {
  Packed<T> packed;
#pragma unroll
  for (int i = 0; i < Packed<T>::kQuads; ++i) {
    const uint4 quad = reinterpret_cast<const uint4*>(from)[i];
    packed.words[4 * i] = quad.x;
    packed.words[4 * i + 1] = quad.y;
    packed.words[4 * i + 2] = quad.z;
    packed.words[4 * i + 3] = quad.w;
  }
  return packed;
}
template <typename T>
__device__ void PutWhole(const Packed<T>& packed, T* to) {
#pragma unroll
  for (int i = 0; i < Packed<T>::kQuads; ++i) {
    const uint32_t* words = &packed.words[4 * i];
    reinterpret_cast<uint4*>(to)[i] = {words[0], words[1], words[2], words[3]};
  }
}

// `count` is how many elements there are from there on; any number will do. The rest are zeros.
template <typename T>
__device__ Packed<T> Fetch(const T* from, int64_t count) {
  if (IsWhole(from, count)) return FetchWhole(from);
  Packed<T> packed = {};
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (i >= count) continue;
    if constexpr (std::is_same_v<T, float>) {
      packed.words[i] = __float_as_uint(from[i]);
    } else {
      packed.words[i / 2] |= uint32_t{reinterpret_cast<const uint16_t*>(from)[i]} << (i % 2 * 16);
    }
  }
  return packed;
}

template <typename T>
__device__ Octet Widen(const Packed<T>& packed) {
  Octet octet;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      octet[i] = __uint_as_float(packed.words[i]);
    } else {
      const uint32_t bits = packed.words[i / 2] >> (i % 2 * 16);
      octet[i] = std::is_same_v<T, __half> ? __half2float(__ushort_as_half(bits))
                                           : __uint_as_float(bits << 16);
    }
  }
  return octet;
}

// Rounds to the nearest, and to infinity beyond the range, so that fp16's overflows are noticed.
template <typename T>
__device__ Packed<T> Narrow(const Octet& octet) {
  Packed<T> packed;
#pragma unroll
  for (int i = 0; i < 4 * Packed<T>::kQuads; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      packed.words[i] = __float_as_uint(octet[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      const __half2 pair = __floats2half2_rn(octet[2 * i], octet[2 * i + 1]);
      packed.words[i] = reinterpret_cast<const uint32_t&>(pair);
    } else {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(octet[2 * i], octet[2 * i + 1]);
      packed.words[i] = reinterpret_cast<const uint32_t&>(pair);
    }
  }
  return packed;
}

template <typename T>
__device__ Octet Load(const T* from, int64_t count) {
  return Widen(Fetch(from, count));
}

template <typename T>
__device__ void Store(const Octet& octet, T* to, int64_t count) {
  const Packed<T> packed = Narrow<T>(octet);
  if (IsWhole(to, count)) return PutWhole(packed, to);
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (i >= count) continue;
    if constexpr (std::is_same_v<T, float>) {
      to[i] = octet[i];
    } else {
      reinterpret_cast<uint16_t*>(to)[i] = packed.words[i / 2] >> (i % 2 * 16);
    }
  }
}

// The forms below look at the dtype at run time, for kernels that are not worth a copy for each.

__device__ inline Octet Load(ConstValues from, int64_t count) {
  if (from.dtype() == Dtype::kBf16) return Load(from.as<__nv_bfloat16>(), count);
  if (from.dtype() == Dtype::kFp16) return Load(from.as<__half>(), count);
  return Load(from.floats(), count);
}

__device__ inline void Store(const Octet& octet, Values to, int64_t count) {
  if (to.dtype() == Dtype::kBf16) return Store(octet, to.as<__nv_bfloat16>(), count);
  if (to.dtype() == Dtype::kFp16) return Store(octet, to.as<__half>(), count);
  Store(octet, to.floats(), count);
}

__device__ inline float Get(ConstValues values, int64_t index) {
  return Load(values + index, 1)[0];
}
__device__ inline void Set(Values values, int64_t index, float value) {
  Store({value}, values + index, 1);
}

__device__ inline void Add(const Octet& terms, Octet& sums) {
#pragma unroll
  for (int i = 0; i < kOctet; ++i) sums[i] += terms[i];
}

__device__ inline Octet Times(Octet octet, const Octet& factors) {
#pragma unroll
  for (int i = 0; i < kOctet; ++i) octet[i] *= factors[i];
  return octet;
}

__device__ inline Octet Filled(float value) {
  return {value, value, value, value, value, value, value, value};
}

// The grid of a kernel that calls ForEachOctet. A vector is a matrix of one row.
inline Grid ThreadPerOctet(int64_t rows, int64_t columns) {
  return ThreadPerElement(rows * DivideRoundingUp(columns, kOctet));
}

// Calls visit(first element) for this thread's octets of a vector.
template <typename Visit>
__device__ void ForEachOctet(int64_t count, const Visit& visit) {
  for (int64_t i = FirstElement() * kOctet; i < count; i += ElementStride() * kOctet) visit(i);
}

// Calls visit(row, first column) for this thread's octets of a matrix.
template <typename Visit>
__device__ void ForEachOctet(int64_t rows, int columns, const Visit& visit) {
  const int64_t octets = DivideRoundingUp(columns, kOctet);
  for (int64_t i = FirstElement(); i < rows * octets; i += ElementStride()) {
    visit(i / octets, static_cast<int>(i % octets) * kOctet);
  }
}

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_OCTETS_CUH_
