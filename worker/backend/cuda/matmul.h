#ifndef WORKER_BACKEND_CUDA_MATMUL_H_
#define WORKER_BACKEND_CUDA_MATMUL_H_

#include <cublasLt.h>

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "models/device.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// c[m, n] = a[m, k] * b[k, n], all row-major. A transposed operand is stored the other way round:
// a as [k, m], b as [n, k].
struct Product {
  int m;
  int n;
  int k;
  bool transpose_a = false;
  bool transpose_b = false;
  // The distance between stored rows; 0 if they are dense.
  int a_stride = 0;
  int c_stride = 0;

  auto operator<=>(const Product&) const = default;
};

// Matrix products by cuBLASLt, summed in fp32. Call every method from within Stream::Run.
//
// The stored rows of `a` are tokens, whose number differs from one micro-batch to the next, and
// finding an algorithm takes as long as many launches. So a plan serves a bucket of such numbers.
// It is made for the bucket's largest, which keeps results from depending on earlier calls.
class Matmul {
 public:
  // The cache starts again when it holds this many.
  static constexpr size_t kMaxPlans = 4096;

  // With `tf32`, fp32 operands are rounded to TF32.
  Matmul(Stream& stream, bool tf32) : stream_(stream), tf32_(tf32) {}

  // Call once, before the others.
  absl::Status Open();

  // `a` and `b` have one dtype, and `c` has that or fp32. `bias`, unless null, has the dtype of `c`
  // and is added to each of its rows.
  absl::Status Multiply(Product product, ConstValues a, ConstValues b, WriteMode mode, Values c,
                        ConstValues bias = {});

 private:
  struct Key {
    Product product;
    Dtype operands;
    Dtype result;
    std::array<uint32_t, 3> alignments;  // The alignments of a, b and c.
    uint32_t bias_alignment;             // 0 if cuBLASLt adds no bias.

    auto operator<=>(const Key&) const = default;
  };
  struct Descriptors;
  using Plan = std::optional<cublasLtMatmulAlgo_t>;  // Unset if cuBLASLt has none.

  // Sets `descriptors`, and returns an algorithm that takes them.
  absl::StatusOr<Plan> Prepare(const Key& key, const void* bias, Descriptors& descriptors);
  absl::StatusOr<Plan> CachedPlan(const Key& key, const void* bias);
  absl::StatusOr<Plan> MakePlan(const Key& key, const void* bias) const;
  absl::Status Describe(const Key& key, const void* bias, Descriptors& descriptors) const;

  Stream& stream_;
  bool tf32_;
  Owned<cublasLtContext> handle_;
  DeviceMemory workspace_;
  std::map<Key, Plan> plans_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_MATMUL_H_
