#ifndef WORKER_BACKEND_CUDA_CUDA_DEVICE_H_
#define WORKER_BACKEND_CUDA_CUDA_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "common/tensors/precision.h"
#include "models/device.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// The Device that queues its operations on `stream`, which must outlive it. After a failure it does
// nothing more, and writes to no host buffer. It takes Values of any dtype that the GPU has;
// `precision` only says whether products of fp32 use TF32.
absl::StatusOr<std::unique_ptr<Device>> MakeDevice(Stream& stream,
                                                   Precision precision = Precision::kFp32);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CUDA_DEVICE_H_
