#ifndef WORKER_BACKEND_CUDA_GRADIENT_SUM_H_
#define WORKER_BACKEND_CUDA_GRADIENT_SUM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "models/flow.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/flat_buffers.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/row_packer.h"

namespace shoal::cuda {

// Brings the sum of the GPUs' gradients to the host, from the last bucket to the first and beside
// the backward passes that still write earlier ones. Each GPU sums its part and copies it out.
class GradientSum {
 public:
  // `streams` must outlive the result. `summed` is not empty. See FlatBuffers for `host`.
  static absl::StatusOr<std::unique_ptr<GradientSum>> Create(GpuStreams& streams, int64_t count,
                                                             FlatRange summed,
                                                             Owned<std::byte> host);

  // These methods implement those of DeviceGroup.
  absl::Span<const float> host() const { return buffers_.host(); }
  float* gradient(int gpu) const { return buffers_.gpus()[gpu]; }
  void Begin(Flow& host, absl::Span<const FlatRange> unused);
  absl::Status BeginSum(float factor);
  absl::Status FinishSum();

  // Flow::Release, for the GPU's compute stream. The GPU's own thread may call this.
  void Release(int gpu, int64_t begin);

 private:
  struct GpuState {
    std::vector<Event> written;  // One event for each bucket, as in `copied`.
    std::vector<Event> copied;
    int first_released = 0;
  };

  GradientSum(GpuStreams& streams, FlatBuffers buffers, FlatRange summed)
      : streams_(streams), buffers_(std::move(buffers)), buckets_(summed, streams.size()) {}

  void Queue(int bucket, float factor);
  // Sums the range `whole` of the GPUs' buffers, and copies what lies within `wanted` to the same
  // place in `host`.
  void SumAndCopy(absl::Span<float* const> buffers, FlatRange whole, FlatRange wanted, float factor,
                  float* host);
  bool PassesHaveEnded();
  // Waits for the last bucket that the host does not have yet, and releases it.
  absl::Status HandOver();

  GpuStreams& streams_;
  FlatBuffers buffers_;
  Buckets buckets_;
  RowPacker<float> packer_{streams_, &GpuStreams::transfer, buckets_};
  std::vector<GpuState> gpus_;
  Flow* host_ = nullptr;
  absl::Span<const FlatRange> unused_;
  int first_handed_over_ = 0;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_GRADIENT_SUM_H_
