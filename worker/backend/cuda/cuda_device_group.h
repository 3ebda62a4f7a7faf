#ifndef WORKER_BACKEND_CUDA_CUDA_DEVICE_GROUP_H_
#define WORKER_BACKEND_CUDA_CUDA_DEVICE_GROUP_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/tensors/precision.h"
#include "models/device_group.h"

namespace shoal::cuda {

// Opens one or more different GPUs. With several, starts NCCL and checks that it adds correctly.
// The host buffers are pinned. Each wait for a GPU gives up after `timeout`.
absl::StatusOr<std::unique_ptr<DeviceGroup>> MakeDeviceGroup(
    const std::vector<int>& ordinals, Precision precision = Precision::kFp32,
    absl::Duration timeout = absl::Minutes(5));

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CUDA_DEVICE_GROUP_H_
