// What each precision means for a device.
#ifndef MODELS_DTYPES_H_
#define MODELS_DTYPES_H_

#include "common/tensors/precision.h"
#include "models/values.h"

namespace shoal {

// The dtype in which a precision stores activations.
constexpr Dtype DtypeOf(Precision precision) {
  if (precision == Precision::kBf16) return Dtype::kBf16;
  return precision == Precision::kFp16 ? Dtype::kFp16 : Dtype::kFp32;
}

// The largest relative error of one rounding beyond fp32's. Tensor cores may truncate a number to
// TF32, whereas the other formats round to the nearest.
constexpr float RoundoffOf(Precision precision) {
  if (precision == Precision::kBf16) return 0x1p-8F;
  if (precision == Precision::kFp16) return 0x1p-11F;
  return precision == Precision::kTf32 ? 0x1p-10F : 0;
}

}  // namespace shoal

#endif  // MODELS_DTYPES_H_
