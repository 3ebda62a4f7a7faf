#ifndef WORKER_BACKEND_CUDA_DEVICE_LEASE_H_
#define WORKER_BACKEND_CUDA_DEVICE_LEASE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/tensors/flat_range.h"
#include "models/device_group.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/lent_arrays.h"

namespace shoal::cuda {

// Moves the weights and the gradient of a lease whose shard lies on the worker's own GPUs. Each GPU
// owns the range whose weights it lent: it broadcasts those, and receives the sum of that range of
// the gradients. Both move a bucket at a time beside the passes, and the host waits for neither.
// A single GPU reads the lent weights where they are.
class DeviceLease {
 public:
  // `streams` must outlive the lease.
  explicit DeviceLease(GpuStreams& streams) : streams_(streams) {}
  DeviceLease(const DeviceLease&) = delete;
  DeviceLease& operator=(const DeviceLease&) = delete;
  ~DeviceLease() { TakeBackGradient(); }

  // Takes the addresses of the flat spaces that `group` has just allocated.
  absl::Status Open(DeviceGroup& group, int64_t count, FlatRange summed);

  // These two implement those of ShardHost. A lease that was cut short lends an empty payload.
  void UseWeights(Payload weights) { lent_weights_ = std::move(weights); }
  Payload LendGradient() const;

  // Whether the present or coming lease stays on the GPUs.
  bool active() const { return lent_weights_.size() > 0; }

  // Must precede every lease that is not active, and returns what has changed since the last such.
  FlatRange BeginOnHost(FlatRange changed);
  // What is queued on the compute streams from now on may overwrite the gradient that was lent.
  void TakeBackGradient();

  // The rest is for an active lease, and implements the methods of DeviceGroup and Flow. A GPU's
  // own thread may call weights, Await and Release. Finish needs all streams to have stopped.
  void Begin(FlatRange changed);
  const float* weights(int gpu) const;
  void Await(int gpu, int64_t end);
  void Release(int gpu, int64_t begin);
  absl::Status BeginSum(float factor);
  // Takes the place of BeginSum in a deterministic job. Each of `sums` starts at the summed range.
  void SumFixedPoint(absl::Span<int64_t* const> sums);
  void Finish() { lent_weights_ = {}; }

 private:
  static constexpr int kBuckets = 8;

  struct GpuState {
    Values rounded;  // Null in fp32.
    std::array<Event, kBuckets> arrived;
    std::array<Event, kBuckets> written;
    Event read;       // See LentGradient.
    int awaited = 0;  // The buckets [0, awaited) have been awaited in this lease.
    int first_released = kBuckets;
  };

  const LentWeights::Part& LentBy(int gpu) const;
  FlatRange Bucket(int bucket) const;
  void SendWeights(FlatRange range);
  // Follows the last work of the lease, and lets the host await all of it at once.
  template <typename Number>
  void EndSum(absl::Span<Number* const> values, int64_t first, float factor);

  GpuStreams& streams_;
  int64_t count_ = 0;
  FlatRange summed_;
  std::vector<float*> weights_;
  std::vector<float*> gradients_;
  std::vector<GpuState> gpus_;

  Payload lent_weights_;
  std::shared_ptr<LentGradient> gradient_;  // Null unless the last lease left one to lend.
  bool last_was_active_ = false;
  FlatRange missed_by_host_;  // Covers what has changed in the active leases since the last other.
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_DEVICE_LEASE_H_
