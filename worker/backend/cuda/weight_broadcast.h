#ifndef WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_
#define WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "models/flow.h"
#include "models/values.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/flat_buffers.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Brings the host's weights to all GPUs, a bucket at a time and beside the passes that read earlier
// buckets. Each GPU copies in its part, gathers the rest from the others, and rounds the whole.
class WeightBroadcast {
 public:
  // `streams` must outlive the result.
  static absl::StatusOr<std::unique_ptr<WeightBroadcast>> Create(GpuStreams& streams, int64_t count,
                                                                 Dtype dtype);

  // These methods implement those of DeviceGroup.
  absl::Span<float> host() const { return buffers_.host(); }
  const float* weights(int gpu) const { return buffers_.gpus()[gpu]; }
  const void* rounded(int gpu) const { return gpus_[gpu].rounded.get(); }
  // No stream may be busy.
  void Begin(Flow& host, FlatRange changed);

  // What is queued on the GPU's compute stream from now on may read the weights before `end`.
  // Waits for the host's weights, but for no GPU.
  void Await(int gpu, int64_t end);

 private:
  struct GpuState {
    DeviceMemory rounded;
    std::vector<Event> arrived;  // One event for each bucket.
    int awaited = 0;             // How many buckets the GPU has awaited in this lease.
  };

  WeightBroadcast(GpuStreams& streams, FlatBuffers buffers, Dtype dtype)
      : streams_(streams), buffers_(std::move(buffers)), dtype_(dtype) {}

  void Send(int bucket);

  GpuStreams& streams_;
  FlatBuffers buffers_;
  Dtype dtype_;
  Buckets buckets_{{0, std::ssize(buffers_.host())}, streams_.size()};
  std::vector<bool> stale_ = std::vector<bool>(buckets_.size(), true);
  std::vector<GpuState> gpus_;
  Flow* host_ = nullptr;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_
