#include "tests/cuda_emulator/numbers.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>

namespace shoal::emulator {

float Read(cudaDataType type, const void* data, int64_t index) {
  if (type == CUDA_R_16BF) return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
  if (type == CUDA_R_16F) return __half2float(static_cast<const __half*>(data)[index]);
  return static_cast<const float*>(data)[index];
}

void Write(float value, cudaDataType type, void* data, int64_t index) {
  if (type == CUDA_R_16BF) {
    static_cast<__nv_bfloat16*>(data)[index] = __float2bfloat16_rn(value);
  } else if (type == CUDA_R_16F) {
    static_cast<__half*>(data)[index] = __float2half_rn(value);
  } else {
    static_cast<float*>(data)[index] = value;
  }
}

float CutToTf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~uint32_t{0x1FFF});
}

}  // namespace shoal::emulator
