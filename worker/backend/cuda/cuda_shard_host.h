#ifndef WORKER_BACKEND_CUDA_CUDA_SHARD_HOST_H_
#define WORKER_BACKEND_CUDA_CUDA_SHARD_HOST_H_

#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/device_lease.h"
#include "worker/backend/cuda/gpu_store.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/plugin/shard_host.h"

namespace shoal::cuda {

class CudaShardHost final : public ShardHost {
 public:
  // Both are the group's, and must outlive the host.
  CudaShardHost(GpuStreams& streams, DeviceLease& lease) : streams_(streams), lease_(lease) {}

  size_t StoreBytes(const ps::StoreSpec& spec, int open_steps) const override {
    return GpuStoreBytes(spec, streams_.size(), open_steps);
  }
  absl::StatusOr<size_t> FreeBytes() override { return LeastFreeBytes(); }
  void SetAside(size_t bytes) override { set_aside_ = bytes; }

  // Returns the free memory that no store is expected to take, or 0 after a failure.
  size_t BytesForPasses() const {
    return std::max(LeastFreeBytes().value_or(0), set_aside_) - set_aside_;
  }

  std::unique_ptr<ps::ShardStore> MakeStore(const ps::StoreSpec& spec) override {
    return MakeGpuStore(spec, streams_);
  }

  void UseWeights(Payload weights) override { lease_.UseWeights(std::move(weights)); }
  Payload LendGradient() override { return lease_.LendGradient(); }

 private:
  absl::StatusOr<size_t> LeastFreeBytes() const {
    size_t least = std::numeric_limits<size_t>::max();
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      ASSIGN_OR_RETURN(const size_t free, streams_.compute(gpu).FreeBytes());
      least = std::min(least, free);
    }
    return least;
  }

  GpuStreams& streams_;
  DeviceLease& lease_;
  size_t set_aside_ = 0;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_CUDA_SHARD_HOST_H_
