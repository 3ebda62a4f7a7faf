// NVIDIA's error codes as statuses, which name the `call` that failed.
#ifndef WORKER_BACKEND_CUDA_ERRORS_H_
#define WORKER_BACKEND_CUDA_ERRORS_H_

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nccl.h>

#include <string_view>

#include "absl/status/status.h"

namespace shoal::cuda {

// Also clears the runtime's last error, which a library would otherwise take for its own.
absl::Status ToStatus(cudaError_t code, std::string_view call);
absl::Status ToStatus(cublasStatus_t code, std::string_view call);
absl::Status ToStatus(cudnnStatus_t code, std::string_view call);
absl::Status ToStatus(ncclResult_t code, std::string_view call);

// Whether a library refused a call for its arguments alone. It has then queued nothing, and would
// refuse the call again. After another failure it may have written part of a result.
bool IsRefusal(cublasStatus_t code);
bool IsRefusal(cudnnStatus_t code);

// Calls one of NVIDIA's functions, and gives a status that names it.
#define CUDA_CALL(function, ...) ::shoal::cuda::ToStatus(function(__VA_ARGS__), #function)

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_ERRORS_H_
