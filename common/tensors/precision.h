#ifndef COMMON_TENSORS_PRECISION_H_
#define COMMON_TENSORS_PRECISION_H_

#include <array>
#include <string_view>

namespace shoal {

// What workers compute in. kTf32 stores fp32 and rounds the operands of products. kBf16 and kFp16
// store activations and their gradients in 16 bits. Weights, their gradients and all sums are fp32.
enum class Precision { kFp32, kTf32, kBf16, kFp16 };

// The precisions as train.precision spells them.
inline constexpr std::array<std::string_view, 4> kPrecisionNames = {"fp32", "tf32", "bf16", "fp16"};

constexpr std::string_view NameOf(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

}  // namespace shoal

#endif  // COMMON_TENSORS_PRECISION_H_
