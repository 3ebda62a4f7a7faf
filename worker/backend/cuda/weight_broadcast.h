#ifndef WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_
#define WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "models/device_group.h"
#include "models/flow.h"
#include "models/values.h"
#include "worker/backend/cuda/borrowed_pins.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/flat_buffers.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/gpu_threads.h"
#include "worker/backend/cuda/row_packer.h"

namespace shoal::cuda {

// Brings the host's weights to all GPUs, a bucket at a time and beside the passes that read earlier
// buckets. Each GPU copies in its part, gathers the rest from the others, and rounds the whole.
class WeightBroadcast {
 public:
  // `find_borrowed` may be null. `streams`, `threads` and `notices` must outlive the result.
  static absl::StatusOr<std::unique_ptr<WeightBroadcast>> Create(
      GpuStreams& streams, GpuThreads& threads, int64_t count, Dtype dtype,
      DeviceGroup::FindBorrowed find_borrowed, std::vector<std::string>& notices);

  // These methods implement those of DeviceGroup.
  absl::Span<float> host() const { return buffers_.host(); }
  const float* weights(int gpu) const { return buffers_.gpus()[gpu]; }
  const void* rounded(int gpu) const { return gpus_[gpu].rounded.get(); }
  // No stream may be busy at Begin or Finish.
  void Begin(Flow& host, FlatRange changed, absl::Span<const FlatRange> unused);
  void Finish() { pins_.EndLease(); }

  // What is queued on the GPU's compute stream from now on may read the weights before `end`.
  // Waits for the host's weights, but for no GPU. The GPU's own thread may call this.
  void Await(int gpu, int64_t end);

 private:
  struct GpuState {
    DeviceMemory rounded;
    std::vector<Event> arrived;  // One event for each bucket.
    int awaited = 0;             // How many buckets the GPU has awaited in this lease.
  };

  WeightBroadcast(GpuStreams& streams, GpuThreads& threads, FlatBuffers buffers, Dtype dtype,
                  DeviceGroup::FindBorrowed find_borrowed, std::vector<std::string>& notices)
      : streams_(streams),
        threads_(threads),
        buffers_(std::move(buffers)),
        dtype_(dtype),
        find_borrowed_(std::move(find_borrowed)),
        pins_(streams, notices) {}

  void Send(int bucket);
  // Returns the bucket's borrowed weights that are pinned. Copies the others into the host's
  // buffer, as it does all that lie in `packed`.
  std::vector<BorrowedWeights> Borrow(FlatRange content, FlatRange packed);
  void SendWhole(FlatRange whole, FlatRange content, absl::Span<const BorrowedWeights> pinned);
  void SendPacked(int bucket, FlatRange range);
  // Queues a copy of range.size() weights to that range of a GPU's `buffer`.
  void CopyIn(int gpu, const float* from, float* buffer, FlatRange range);

  GpuStreams& streams_;
  GpuThreads& threads_;
  FlatBuffers buffers_;
  Dtype dtype_;
  DeviceGroup::FindBorrowed find_borrowed_;
  BorrowedPins pins_;
  Buckets buckets_{{0, std::ssize(buffers_.host())}, streams_.size()};
  RowPacker<float> packer_{streams_, &GpuStreams::transfer, buckets_};
  // Pinned memory for each bucket's packed weights, or null if it has never had gaps.
  std::vector<Owned<std::byte>> packed_ = std::vector<Owned<std::byte>>(buckets_.size());
  std::vector<GpuState> gpus_;
  Flow* host_ = nullptr;

  // The GPUs' threads read these two, which change only while they stand still.
  std::vector<bool> stale_ = std::vector<bool>(buckets_.size(), true);
  int sent_ = 0;  // This lease sends no more of the buckets [0, sent_).
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_WEIGHT_BROADCAST_H_
