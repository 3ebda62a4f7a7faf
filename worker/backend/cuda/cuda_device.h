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

inline constexpr absl::Duration kGpuTimeout = absl::Minutes(5);

// The Device that queues its operations on `stream`, which must outlive it. After a failure it does
// nothing more, and writes to no host buffer. It takes Values of any dtype that the GPU has;
// `precision` only says whether products of fp32 use TF32. Unless it is `deterministic`, the device
// may time several algorithms for a product and keep the fastest, so its last bits vary by run.
absl::StatusOr<std::unique_ptr<Device>> MakeDevice(Stream& stream,
                                                   Precision precision = Precision::kFp32,
                                                   bool deterministic = true);

// Opens one or more different GPUs. With several, starts NCCL and checks that it adds correctly.
// The host buffers are pinned. Each wait for a GPU gives up after `timeout`.
// `deterministic` is as in MakeDevice.
absl::StatusOr<std::unique_ptr<DeviceGroup>> MakeDeviceGroup(const std::vector<int>& ordinals,
                                                             Precision precision = Precision::kFp32,
                                                             absl::Duration timeout = kGpuTimeout,
                                                             bool deterministic = true);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CUDA_DEVICE_H_
