#ifndef COMMON_OPTIMIZER_FLUSH_SUBNORMALS_H_
#define COMMON_OPTIMIZER_FLUSH_SUBNORMALS_H_

#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#include <pmmintrin.h>
#endif

namespace shoal {

// The moments of a rarely used embedding row decay into subnormal numbers, on which x86 cores are
// many times slower. While a FlushSubnormals lives, they count as zero.
class FlushSubnormals {
#if HWY_ARCH_X86
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_FLUSH_SUBNORMALS_H_
