// cuBLASLt is column-major, and a row-major matrix read that way is its transpose. So it is asked
// for c^T = b^T * a^T: its operand A is our b, and its operand B is our a.
#include "worker/backend/cuda/matmul.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/stopwatch.h"

namespace shoal::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;  // What NVIDIA advises from Hopper on.
constexpr uintptr_t kFullAlignment = 256;
constexpr int kMaxAlgorithms = 8;  // In one plan.
constexpr size_t kMaxCheckedShapes = 65536;

constexpr int kTimedRuns = 3;  // For each algorithm.
// Clearing the workspace this often keeps the GPU busy while the host queues the timed runs. On an
// idle GPU, a short product's time would be the host's.
constexpr int kClearingsBeforeTiming = 4;
// The timing of a bucket starts no further algorithm once it has measured this much.
constexpr absl::Duration kTimingBudget = absl::Milliseconds(50);
// An algorithm must be this much faster than an earlier one, so that noise seldom decides.
constexpr double kWinningShare = 0.97;
constexpr size_t kMaxTimedSumBytes = size_t{128} << 20;

uint32_t AlignmentOf(ConstValues values) {
  return uint32_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(values.data()) |
                                         kFullAlignment);
}

cudaDataType TypeOf(Dtype dtype) {
  if (dtype == Dtype::kFp32) return CUDA_R_32F;
  return dtype == Dtype::kBf16 ? CUDA_R_16BF : CUDA_R_16F;
}

// Rounds the tokens up, by less than an eighth.
Product Bucketed(Product product) {
  int& tokens = product.transpose_a ? product.k : product.m;
  const int64_t step = std::max(1U, std::bit_floor<unsigned>(tokens) / 8);
  tokens = static_cast<int>(std::min<int64_t>((tokens + step - 1) / step * step, INT_MAX));
  return product;
}

std::string NameOf(Product product) {
  return absl::StrFormat("%dx%d times %dx%d", product.m, product.k, product.k, product.n);
}

// Describes the storage of a row-major [rows, columns] operand.
absl::Status DescribeMatrix(Dtype dtype, int rows, int columns, bool transposed, int stride,
                            cublasLtMatrixLayout_t layout) {
  const int contiguous = transposed ? rows : columns;
  const int strided = transposed ? columns : rows;
  return CUDA_CALL(cublasLtMatrixLayoutInit, layout, TypeOf(dtype), contiguous, strided,
                   std::max(stride, contiguous));
}

}  // namespace

struct Matmul::Descriptors {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t c;
};

struct Matmul::Call {
  Key key;
  const void* a;
  const void* b;
  void* c;
  bool adds;
  const void* bias = nullptr;  // Null unless cuBLASLt is to add it.
  Descriptors descriptors = {};
};

absl::Status Matmul::Open() {
  cublasLtHandle_t handle = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(cublasLtCreate, &handle));
  handle_ = stream_.Own(handle, cublasLtDestroy);
  ASSIGN_OR_RETURN(workspace_, stream_.Allocate(kWorkspaceBytes));
  return absl::OkStatus();
}

absl::Status Matmul::Multiply(Product product, ConstValues a, ConstValues b, WriteMode mode,
                              Values c, ConstValues bias) {
  const Key key = {
      product, a.dtype(), c.dtype(), {AlignmentOf(a), AlignmentOf(b), AlignmentOf(c)}, 0};
  Call call = {key, a.data(), b.data(), c.data(), mode == WriteMode::kAdd};
  // cuBLASLt has no epilogue for a result that is wider than the operands, nor for every shape.
  if (bias && key.operands == key.result) {
    Call with_bias = call;
    with_bias.key.bias_alignment = AlignmentOf(bias);
    with_bias.bias = bias.data();
    if (absl::Status status = TryAlgorithms(with_bias); !absl::IsUnimplemented(status)) {
      return status;
    }
  }
  if (const absl::Status status = TryAlgorithms(call); !status.ok()) {
    return {absl::IsUnimplemented(status) ? absl::StatusCode::kInternal : status.code(),
            absl::StrFormat("multiplying %s: %s", NameOf(product), status.message())};
  }
  if (!bias) return absl::OkStatus();
  return ToStatus(kernels::AddBias(stream_.handle(), product.m, product.n,
                                   std::max(product.c_stride, product.n), bias, c),
                  "AddBias");
}

absl::Status Matmul::TryAlgorithms(Call& call) {
  absl::Status status = absl::UnimplementedError("cuBLASLt has no algorithm");
  // Returns whether `status` is final. A failure that is no refusal may have added to the result
  // already, or may not recur in another run of a deterministic job.
  const auto settles = [&](const cublasLtMatmulAlgo_t& algorithm) {
    const cublasStatus_t code = Queue(algorithm, call, call.c);
    status = ToStatus(code, "cublasLtMatmul");
    if (status.ok() || (!IsRefusal(code) && (call.adds || options_.deterministic))) return true;
    if (!std::exchange(warned_, true)) {
      Log(absl::StrFormat(
          "WARNING: multiplying %s: %s; trying other algorithms, which may be slower",
          NameOf(call.key.product), status.message()));
    }
    status = absl::UnimplementedError(status.message());
    return false;
  };
  RETURN_IF_ERROR(Describe(call.key, call.bias, call.descriptors));
  ASSIGN_OR_RETURN(const std::optional<cublasLtMatmulAlgo_t> of_bucket, BucketAlgorithm(call));
  if (of_bucket && settles(*of_bucket)) return status;
  ASSIGN_OR_RETURN(const Plan* exact, CachedPlan(call.key, call.bias));
  for (const cublasLtMatmulAlgo_t& algorithm : *exact) {
    if (settles(algorithm)) break;
  }
  return status;
}

absl::StatusOr<std::optional<cublasLtMatmulAlgo_t>> Matmul::BucketAlgorithm(Call& call) {
  Key bucket = call.key;
  bucket.product = Bucketed(call.key.product);
  cublasLtMatmulAlgo_t algorithm = {};
  if (const auto timed = fastest_.find(bucket); timed != fastest_.end()) {
    algorithm = timed->second;
  } else {
    ASSIGN_OR_RETURN(const Plan* plan, CachedPlan(bucket, call.bias));
    if (plan->empty()) return std::nullopt;
    algorithm = plan->front();
    const double flops = 2.0 * bucket.product.m * bucket.product.n * bucket.product.k;
    if (!options_.deterministic && plan->size() > 1 && flops >= options_.min_timed_flops &&
        fastest_.size() < kMaxPlans) {
      ASSIGN_OR_RETURN(algorithm, FindFastest(call, *plan));
      fastest_[bucket] = algorithm;
    }
  }
  if (bucket == call.key) return algorithm;
  if (takes_bucket_algorithm_.size() >= kMaxCheckedShapes) takes_bucket_algorithm_.clear();
  const auto [takes, is_new] = takes_bucket_algorithm_.try_emplace(call.key);
  if (is_new) takes->second = Takes(algorithm, call);
  return takes->second ? std::optional(algorithm) : std::nullopt;
}

absl::StatusOr<cublasLtMatmulAlgo_t> Matmul::FindFastest(Call& call, const Plan& plan) {
  cublasLtMatmulAlgo_t fastest = plan.front();
  // A product that sets its result may do so any number of times.
  void* result = call.c;
  if (call.adds) {
    const Product& product = call.key.product;
    const size_t count = static_cast<size_t>(product.m) * std::max(product.c_stride, product.n);
    const size_t bytes = count * BytesOf(call.key.result);
    ASSIGN_OR_RETURN(const size_t free_bytes, stream_.FreeBytes());
    if (bytes > std::min(kMaxTimedSumBytes, free_bytes / 8)) return fastest;
    const absl::StatusOr<Values> sum = timed_sum_.Reserve(count, call.key.result);
    if (!sum.ok()) return fastest;
    result = sum->data();
    RETURN_IF_ERROR(CUDA_CALL(cudaMemsetAsync, result, 0, bytes, stream_.handle()));
  }
  absl::Duration shortest = absl::InfiniteDuration();
  absl::Duration spent;
  for (const cublasLtMatmulAlgo_t& algorithm : plan) {
    if (spent > kTimingBudget) break;
    // The first run is not timed, because it loads the algorithm's kernel.
    bool works = Takes(algorithm, call) && Queue(algorithm, call, result) == CUBLAS_STATUS_SUCCESS;
    if (!works) continue;
    for (int i = 0; i < kClearingsBeforeTiming; ++i) {
      RETURN_IF_ERROR(
          CUDA_CALL(cudaMemsetAsync, workspace_.get(), 0, kWorkspaceBytes, stream_.handle()));
    }
    ASSIGN_OR_RETURN(const absl::Duration time, TimeOnGpu(stream_, [&] {
                       for (int run = 0; works && run < kTimedRuns; ++run) {
                         works = Queue(algorithm, call, result) == CUBLAS_STATUS_SUCCESS;
                       }
                     }));
    spent += time;
    if (works && time < shortest * kWinningShare) {
      shortest = time;
      fastest = algorithm;
    }
  }
  return fastest;
}

bool Matmul::Takes(const cublasLtMatmulAlgo_t& algorithm, Call& call) const {
  Descriptors& d = call.descriptors;
  cublasLtMatmulHeuristicResult_t needs = {};
  return cublasLtMatmulAlgoCheck(handle_.get(), &d.operation, &d.b, &d.a, &d.c, &d.c, &algorithm,
                                 &needs) == CUBLAS_STATUS_SUCCESS &&
         needs.workspaceSize <= kWorkspaceBytes;
}

cublasStatus_t Matmul::Queue(const cublasLtMatmulAlgo_t& algorithm, Call& call,
                             void* result) const {
  Descriptors& d = call.descriptors;
  const float alpha = 1;
  const float beta = call.adds ? 1 : 0;
  const cublasStatus_t code = cublasLtMatmul(
      handle_.get(), &d.operation, &alpha, call.b, &d.b, call.a, &d.a, &beta, result, &d.c, result,
      &d.c, &algorithm, workspace_.get(), kWorkspaceBytes, stream_.handle());
  // The next algorithm would take a failed launch's error for its own.
  if (code != CUBLAS_STATUS_SUCCESS) cudaGetLastError();
  return code;
}

absl::StatusOr<const Matmul::Plan*> Matmul::CachedPlan(const Key& key, const void* bias) {
  if (const auto found = plans_.find(key); found != plans_.end()) return &found->second;
  ASSIGN_OR_RETURN(Plan plan, MakePlan(key, bias));
  if (plans_.size() >= kMaxPlans) plans_.clear();
  return &(plans_[key] = std::move(plan));
}

absl::StatusOr<Matmul::Plan> Matmul::MakePlan(const Key& key, const void* bias) const {
  Descriptors d = {};
  RETURN_IF_ERROR(Describe(key, bias, d));
  cublasLtMatmulPreferenceOpaque_t preference = {};
  RETURN_IF_ERROR(CUDA_CALL(cublasLtMatmulPreferenceInit, &preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    return CUDA_CALL(cublasLtMatmulPreferenceSetAttribute, &preference, attribute, &value,
                     sizeof(value));
  };
  const auto [a_alignment, b_alignment, c_alignment] = key.alignments;
  RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes));
  RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b_alignment));
  RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a_alignment));
  RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c_alignment));
  // The bias has no preference of its own, and is read as the result is written.
  RETURN_IF_ERROR(
      prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
             key.bias_alignment > 0 ? std::min(c_alignment, key.bias_alignment) : c_alignment));
  // The other schemes add the parts of a split sum in the result's dtype.
  RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));

  std::array<cublasLtMatmulHeuristicResult_t, kMaxAlgorithms> results = {};
  int found = 0;
  const cublasStatus_t code =
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), &d.operation, &d.b, &d.a, &d.c, &d.c,
                                     &preference, kMaxAlgorithms, results.data(), &found);
  Plan plan;
  if (IsRefusal(code)) return plan;
  RETURN_IF_ERROR(ToStatus(code, "cublasLtMatmulAlgoGetHeuristic"));
  for (int i = 0; i < found; ++i) {
    if (results[i].state == CUBLAS_STATUS_SUCCESS) plan.push_back(results[i].algo);
  }
  return plan;
}

absl::Status Matmul::Describe(const Key& key, const void* bias, Descriptors& descriptors) const {
  const auto [m, n, k, transpose_a, transpose_b, a_stride, c_stride] = key.product;
  const bool rounds = options_.tf32 && key.operands == Dtype::kFp32;
  RETURN_IF_ERROR(CUDA_CALL(cublasLtMatmulDescInit, &descriptors.operation,
                            rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                            CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    return CUDA_CALL(cublasLtMatmulDescSetAttribute, &descriptors.operation, attribute,
                     static_cast<const void*>(&value), sizeof(value));
  };
  if (transpose_b) RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T}));
  if (transpose_a) RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{CUBLAS_OP_T}));
  if (bias != nullptr) {
    RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS}));
    RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
  }
  RETURN_IF_ERROR(DescribeMatrix(key.operands, m, k, transpose_a, a_stride, &descriptors.a));
  RETURN_IF_ERROR(DescribeMatrix(key.operands, k, n, transpose_b, 0, &descriptors.b));
  return DescribeMatrix(key.result, m, n, /*transposed=*/false, c_stride, &descriptors.c);
}

}  // namespace shoal::cuda
