#include "worker/backend/cuda/errors.h"

#include "absl/strings/str_cat.h"

namespace shoal::cuda {
namespace {

absl::Status Failure(std::string_view call, std::string_view reason, bool out_of_memory) {
  return {out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(call, " failed: ", reason)};
}

}  // namespace

absl::Status ToStatus(cudaError_t code, std::string_view call) {
  if (code == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();
  return Failure(call, cudaGetErrorString(code), code == cudaErrorMemoryAllocation);
}

absl::Status ToStatus(cublasStatus_t code, std::string_view call) {
  if (code == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Failure(call, cublasLtGetStatusString(code), code == CUBLAS_STATUS_ALLOC_FAILED);
}

absl::Status ToStatus(cudnnStatus_t code, std::string_view call) {
  if (code == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return Failure(call, cudnnGetErrorString(code),
                 code == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

absl::Status ToStatus(ncclResult_t code, std::string_view call) {
  if (code == ncclSuccess) return absl::OkStatus();
  return Failure(call, ncclGetErrorString(code), /*out_of_memory=*/false);
}

bool IsRefusal(cublasStatus_t code) {
  return code == CUBLAS_STATUS_NOT_SUPPORTED || code == CUBLAS_STATUS_INVALID_VALUE ||
         code == CUBLAS_STATUS_ARCH_MISMATCH;
}

bool IsRefusal(cudnnStatus_t code) {
  const int category = CUDNN_STATUS_CATEGORY(code);
  return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

}  // namespace shoal::cuda
