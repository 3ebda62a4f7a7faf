#include <vector>

#include "absl/log/check.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

// A GPU holds the summed range and one more integer, which is not zero if an element was left out.
// The flag travels with the rest, so one reduction and one copy bring both.
class CudaFixedPointSum final : public FixedPointSum {
 public:
  CudaFixedPointSum(size_t count, FlatRange summed, GpuStreams& streams)
      : count_(count), summed_(summed), streams_(streams) {}

  absl::Status Allocate() {
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      ASSIGN_OR_RETURN(memory_.emplace_back(), streams_.compute(gpu).Allocate(bytes()));
      sums_.push_back(reinterpret_cast<int64_t*>(memory_.back().get()));
    }
    ASSIGN_OR_RETURN(host_, streams_.compute(0).AllocatePinned((count_ + 1) * sizeof(int64_t)));
    return absl::OkStatus();
  }

  void Clear() override {
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      streams_.compute(gpu).Queue("clearing the fixed-point sum", [&](cudaStream_t stream) {
        return cudaMemsetAsync(sums_[gpu], 0, bytes(), stream);
      });
    }
  }

  void Add(absl::Span<const float* const> gradients, float limit) override {
    CHECK_LE(std::ssize(gradients), streams_.size());
    for (int gpu = 0; gpu < std::ssize(gradients); ++gpu) {
      streams_.compute(gpu).Queue("AddRounded", kernels::AddRounded, summed_.size(),
                                  gradients[gpu] + summed_.begin, limit, sums_[gpu],
                                  sums_[gpu] + summed_.size());
    }
  }

  absl::StatusOr<bool> Finish() override {
    streams_.SumIntoFirst(sums_, summed_.size() + 1);
    streams_.compute(0).Copy("copying the fixed-point sum from the GPU", sums_.front(), bytes(),
                             cudaMemcpyDeviceToHost, host() + summed_.begin);
    RETURN_IF_ERROR(streams_.Wait());
    return host()[summed_.end] == 0;
  }

  absl::Span<const int64_t> values() const override { return {host(), count_}; }

 private:
  size_t bytes() const { return (summed_.size() + 1) * sizeof(int64_t); }
  int64_t* host() const { return reinterpret_cast<int64_t*>(host_.get()); }

  size_t count_;
  FlatRange summed_;
  GpuStreams& streams_;
  std::vector<DeviceMemory> memory_;
  std::vector<int64_t*> sums_;
  Owned<std::byte> host_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count, FlatRange summed,
                                                                 GpuStreams& streams) {
  auto sum = std::make_unique<CudaFixedPointSum>(count, summed, streams);
  RETURN_IF_ERROR(sum->Allocate());
  return sum;
}

}  // namespace shoal::cuda
