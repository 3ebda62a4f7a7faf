// The matrix product that linear layers are made of.
#ifndef WORKER_BACKEND_CPU_PRODUCT_H_
#define WORKER_BACKEND_CPU_PRODUCT_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "models/device.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

// A matrix as it is stored, with rows that are `stride` apart.
struct Operand {
  const float* data;
  int64_t stride;
  bool transposed = false;

  // The part from this row and column on, which count after any transposition.
  Operand From(int64_t row, int64_t column) const {
    return {data + (transposed ? column * stride + row : row * stride + column), stride,
            transposed};
  }
};

// c = (or +=) a * b, where a is [m, k] and b is [k, n] after any transposition.
struct Product {
  int m;
  int n;
  int k;
  Operand a;
  Operand b;
  WriteMode mode;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;  // [n] Each row starts from it. Only with kSet.
};

// Called when `count` values of c from `first` on are final, on the thread that computed them.
using OnFinished = absl::FunctionRef<void(float* first, int64_t count)>;

// Each thread takes a tile of c from its bias to its last use, so the tile stays in its cache.
absl::Status Multiply(
    Threads threads, const Product& product,
    OnFinished on_finished = [](float* /*first*/, int64_t /*count*/) {});

// Multiplies on the calling thread. Returns false, and does nothing, if the product is one for
// oneDNN, as all are unless the instruction set is AVX2.
extern bool (*const MultiplyPacked)(const Product& product, OnFinished on_finished);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_PRODUCT_H_
