// The numbers of tensor cores, for the stand-ins of libraries.
#ifndef TESTS_CUDA_EMULATOR_NUMBERS_H_
#define TESTS_CUDA_EMULATOR_NUMBERS_H_

#include <library_types.h>

#include <cstddef>
#include <cstdint>

namespace shoal::emulator {

// A `type` is CUDA_R_32F, CUDA_R_16BF or CUDA_R_16F.
inline size_t BytesOf(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }
float Read(cudaDataType type, const void* data, int64_t index);
// Rounds to the nearest.
void Write(float value, cudaDataType type, void* data, int64_t index);

// Keeps the 10 bits of mantissa that a tensor core reads.
float CutToTf32(float value);

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_NUMBERS_H_
