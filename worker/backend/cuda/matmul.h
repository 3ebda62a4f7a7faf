#ifndef WORKER_BACKEND_CUDA_MATMUL_H_
#define WORKER_BACKEND_CUDA_MATMUL_H_

#include <cublasLt.h>

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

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
//
// cuBLASLt may refuse a call that has passed all its queries. A product therefore tries its
// bucket's algorithm, then each that the heuristic lists for its exact shape, and then all that
// again with the bias left to a kernel of ours. No refusal is remembered, so the choice depends on
// the call alone.
class Matmul {
 public:
  struct Options {
    bool tf32 = false;  // Whether fp32 operands are rounded to TF32.
    // Unless it is deterministic, the first product of a bucket times the bucket's algorithms, for
    // which the host waits, and the bucket keeps the fastest.
    bool deterministic = true;
    // A smaller product ends before the host has queued the next, so timing would show only noise.
    double min_timed_flops = 0x1p31;
  };

  // The cache of plans starts again when it holds this many, and no more buckets are timed.
  static constexpr size_t kMaxPlans = 4096;

  Matmul(Stream& stream, Options options) : stream_(stream), options_(options) {}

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
  struct Call;
  using Plan = std::vector<cublasLtMatmulAlgo_t>;  // In the heuristic's order. May be empty.

  // Queues the product by the first algorithm that works. Fails with kUnimplemented if none does,
  // and the product may then be tried in another way.
  absl::Status TryAlgorithms(Call& call);
  // The algorithm that serves the call's whole bucket, if there is one and it takes the call.
  absl::StatusOr<std::optional<cublasLtMatmulAlgo_t>> BucketAlgorithm(Call& call);
  // Times the algorithms of `plan`, which is not empty, on the call's operands.
  absl::StatusOr<cublasLtMatmulAlgo_t> FindFastest(Call& call, const Plan& plan);
  bool Takes(const cublasLtMatmulAlgo_t& algorithm, Call& call) const;
  cublasStatus_t Queue(const cublasLtMatmulAlgo_t& algorithm, Call& call, void* result) const;

  // The result is valid until the next call.
  absl::StatusOr<const Plan*> CachedPlan(const Key& key, const void* bias);
  absl::StatusOr<Plan> MakePlan(const Key& key, const void* bias) const;
  absl::Status Describe(const Key& key, const void* bias, Descriptors& descriptors) const;

  Stream& stream_;
  Options options_;
  bool warned_ = false;  // Only the first algorithm that fails is logged.
  Owned<cublasLtContext> handle_;
  DeviceMemory workspace_;
  std::map<Key, Plan> plans_;
  std::map<Key, cublasLtMatmulAlgo_t> fastest_;  // By bucket.
  std::map<Key, bool> takes_bucket_algorithm_;  // By exact shape. Asking costs as much as a launch.
  Scratch timed_sum_{stream_};  // Stands in for a result that a timed product would add to.
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_MATMUL_H_
