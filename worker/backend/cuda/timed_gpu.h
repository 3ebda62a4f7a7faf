#ifndef WORKER_BACKEND_CUDA_TIMED_GPU_H_
#define WORKER_BACKEND_CUDA_TIMED_GPU_H_

#include <memory>

#include "absl/status/statusor.h"
#include "common/tensors/precision.h"
#include "worker/backend/plugin/timed_device.h"

namespace shoal::cuda {

// Opens a GPU as a job that is not deterministic does, and times it by CUDA events.
absl::StatusOr<std::unique_ptr<TimedDevice>> MakeTimedDevice(int ordinal, Precision precision);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_TIMED_GPU_H_
