#ifndef WORKER_BACKEND_CUDA_STOPWATCH_H_
#define WORKER_BACKEND_CUDA_STOPWATCH_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Calls `queue`, waits for the work that it queues on `stream`, and returns how long that work took
// by the GPU's own clock. Work that was queued before does not count.
absl::StatusOr<absl::Duration> TimeOnGpu(Stream& stream, absl::FunctionRef<void()> queue);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_STOPWATCH_H_
