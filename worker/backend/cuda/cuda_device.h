// The factories of the CUDA back end.
#ifndef WORKER_BACKEND_CUDA_CUDA_DEVICE_H_
#define WORKER_BACKEND_CUDA_CUDA_DEVICE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/tensors/precision.h"
#include "models/device.h"
#include "models/device_group.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// The Device that queues its operations on `stream`, which must outlive it. After a failure it does
// nothing more, and writes to no host buffer. It takes Values of any dtype that the GPU has;
// `precision` only says whether products of fp32 use TF32.
absl::StatusOr<std::unique_ptr<Device>> MakeDevice(Stream& stream,
                                                   Precision precision = Precision::kFp32);

// Opens one or more different GPUs. With several, starts NCCL and checks that it adds correctly.
// The host buffers are pinned. Each wait for a GPU gives up after `timeout`.
absl::StatusOr<std::unique_ptr<DeviceGroup>> MakeDeviceGroup(
    const std::vector<int>& ordinals, Precision precision = Precision::kFp32,
    absl::Duration timeout = absl::Minutes(5));

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CUDA_DEVICE_H_
