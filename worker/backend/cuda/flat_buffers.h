#ifndef WORKER_BACKEND_CUDA_FLAT_BUFFERS_H_
#define WORKER_BACKEND_CUDA_FLAT_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// A float for each element of the flat space, on each GPU and in pinned host memory.
class FlatBuffers {
 public:
  // All buffers start as zeros. `host`, unless null, is zeroed and pinned memory for the host's.
  static absl::StatusOr<FlatBuffers> Allocate(GpuStreams& streams, int64_t count,
                                              Owned<std::byte> host = nullptr);

  absl::Span<float> host() const { return {reinterpret_cast<float*>(host_.get()), count_}; }
  // Each GPU's buffer has Buckets::Padding after its end.
  absl::Span<float* const> gpus() const { return addresses_; }

 private:
  size_t count_ = 0;
  Owned<std::byte> host_;
  std::vector<DeviceMemory> memory_;
  std::vector<float*> addresses_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_FLAT_BUFFERS_H_
