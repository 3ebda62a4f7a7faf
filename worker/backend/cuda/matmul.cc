// cuBLASLt is column-major, and a row-major matrix read that way is its transpose. So it is asked
// for c^T = b^T * a^T: its operand A is our b, and its operand B is our a.
#include "worker/backend/cuda/matmul.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;  // What NVIDIA advises from Hopper on.
constexpr uintptr_t kFullAlignment = 256;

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

absl::Status Matmul::Open() {
  cublasLtHandle_t handle = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(cublasLtCreate, &handle));
  handle_ = stream_.Own(handle, cublasLtDestroy);
  ASSIGN_OR_RETURN(workspace_, stream_.Allocate(kWorkspaceBytes));
  return absl::OkStatus();
}

absl::Status Matmul::Multiply(Product product, ConstValues a, ConstValues b, WriteMode mode,
                              Values c, ConstValues bias) {
  Key key = {product, a.dtype(), c.dtype(), {AlignmentOf(a), AlignmentOf(b), AlignmentOf(c)}, 0};
  Descriptors d = {};
  Plan plan;
  // cuBLASLt has no epilogue for a result that is wider than the operands, nor for every shape.
  if (bias && key.operands == key.result) {
    key.bias_alignment = AlignmentOf(bias);
    ASSIGN_OR_RETURN(plan, Prepare(key, bias.data(), d));
  }
  if (!plan) {
    key.bias_alignment = 0;
    ASSIGN_OR_RETURN(plan, Prepare(key, nullptr, d));
  }
  if (!plan) {
    return absl::InternalError(absl::StrFormat("cuBLASLt has no algorithm for %dx%d times %dx%d",
                                               product.m, product.k, product.k, product.n));
  }
  const float alpha = 1;
  const float beta = mode == WriteMode::kAdd ? 1 : 0;
  RETURN_IF_ERROR(CUDA_CALL(cublasLtMatmul, handle_.get(), &d.operation, &alpha, b.data(), &d.b,
                            a.data(), &d.a, &beta, c.data(), &d.c, c.data(), &d.c, &*plan,
                            workspace_.get(), kWorkspaceBytes, stream_.handle()));
  if (!bias || key.bias_alignment != 0) return absl::OkStatus();
  return ToStatus(kernels::AddBias(stream_.handle(), product.m, product.n,
                                   std::max(product.c_stride, product.n), bias, c),
                  "AddBias");
}

absl::StatusOr<Matmul::Plan> Matmul::Prepare(const Key& key, const void* bias,
                                             Descriptors& descriptors) {
  RETURN_IF_ERROR(Describe(key, bias, descriptors));
  Key bucket = key;
  bucket.product = Bucketed(key.product);
  ASSIGN_OR_RETURN(Plan plan, CachedPlan(bucket, bias));
  if (bucket == key) return plan;
  cublasLtMatmulHeuristicResult_t needs = {};
  if (plan &&
      cublasLtMatmulAlgoCheck(handle_.get(), &descriptors.operation, &descriptors.b, &descriptors.a,
                              &descriptors.c, &descriptors.c, &*plan,
                              &needs) == CUBLAS_STATUS_SUCCESS &&
      needs.workspaceSize <= kWorkspaceBytes) {
    return plan;
  }
  return CachedPlan(key, bias);
}

absl::StatusOr<Matmul::Plan> Matmul::CachedPlan(const Key& key, const void* bias) {
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(key, bias));
  if (plans_.size() >= kMaxPlans) plans_.clear();
  return plans_[key] = plan;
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

  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  const cublasStatus_t code = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), &d.operation, &d.b, &d.a, &d.c, &d.c, &preference, 1, &best, &found);
  if (code == CUBLAS_STATUS_NOT_SUPPORTED) return Plan();
  RETURN_IF_ERROR(ToStatus(code, "cublasLtMatmulAlgoGetHeuristic"));
  return found > 0 && best.state == CUBLAS_STATUS_SUCCESS ? Plan(best.algo) : Plan();
}

absl::Status Matmul::Describe(const Key& key, const void* bias, Descriptors& descriptors) const {
  const auto [m, n, k, transpose_a, transpose_b, a_stride, c_stride] = key.product;
  const bool rounds = tf32_ && key.operands == Dtype::kFp32;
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
