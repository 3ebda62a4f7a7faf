#include "worker/backend/cuda/fixed_point_sum.h"

#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/row_packer.h"

namespace shoal::cuda {
namespace {

// A GPU holds the summed range and one more integer, which is not zero if an element was left out.
class CudaFixedPointSum final : public FixedPointSum {
 public:
  CudaFixedPointSum(size_t count, FlatRange summed, GpuStreams& streams, Owned<std::byte> host,
                    const absl::Span<const FlatRange>& unused, DeviceLease& device_lease)
      : count_(count),
        summed_(summed),
        streams_(streams),
        unused_(unused),
        device_lease_(device_lease),
        host_(std::move(host)) {}
  ~CudaFixedPointSum() override { device_lease_.TakeBackGradient(); }

  absl::Status Allocate() {
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      ASSIGN_OR_RETURN(memory_.emplace_back(), streams_.compute(gpu).Allocate(bytes()));
      sums_.push_back(reinterpret_cast<int64_t*>(memory_.back().get()));
    }
    if (host_ == nullptr) {
      ASSIGN_OR_RETURN(host_, streams_.compute(0).AllocatePinned(count_ * sizeof(int64_t)));
    }
    ASSIGN_OR_RETURN(left_out_, streams_.compute(0).AllocatePinned(sizeof(int64_t)));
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
    auto* const left_out = reinterpret_cast<int64_t*>(left_out_.get());
    SumAndCopy(sums_, summed_.size(), 1, left_out);
    if (device_lease_.active()) {
      device_lease_.SumFixedPoint(sums_);
      RETURN_IF_ERROR(streams_.Wait());
      return *left_out == 0;
    }
    packer_.Begin(unused_);
    for (int bucket = 0; bucket < buckets_.size(); ++bucket) Queue(bucket);
    RETURN_IF_ERROR(streams_.Wait());
    for (int bucket = 0; bucket < buckets_.size(); ++bucket) {
      const FlatRange packed = packer_.Cut(bucket).packed;
      packer_.UnpackOnHost(packed, host() + packed.begin);
    }
    return *left_out == 0;
  }

  absl::Span<const int64_t> values() const override { return {host(), count_}; }

 private:
  size_t bytes() const { return (summed_.size() + 1) * sizeof(int64_t); }
  int64_t* host() const { return reinterpret_cast<int64_t*>(host_.get()); }

  // Sums `count` integers from `first` on in the GPUs' buffers, and copies them to `to`.
  void SumAndCopy(absl::Span<int64_t* const> buffers, int64_t first, int64_t count, int64_t* to) {
    if (count == 0) return;
    for (int gpu = 0; gpu < streams_.size(); ++gpu) addends_[gpu] = buffers[gpu] + first;
    streams_.SumIntoFirst(addends_, count);
    streams_.compute(0).Copy("copying the fixed-point sum from the GPU", addends_.front(),
                             count * sizeof(int64_t), cudaMemcpyDeviceToHost, to);
  }

  void Queue(int bucket) {
    const auto [before, packed, after] = packer_.Cut(bucket);
    for (const FlatRange& whole : {before, after}) {
      const FlatRange range = Overlap(whole, summed_);
      SumAndCopy(sums_, range.begin - summed_.begin, range.size(), host() + range.begin);
    }
    const int64_t used = packer_.CountUsed(packed);
    if (used == 0) return;
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      packer_.Pack(gpu, packed, sums_[gpu] + (packed.begin - summed_.begin));
    }
    SumAndCopy(packer_.buffers(), 0, used, host() + packed.end - used);
  }

  size_t count_;
  FlatRange summed_;
  GpuStreams& streams_;
  const absl::Span<const FlatRange>& unused_;
  DeviceLease& device_lease_;
  Buckets buckets_{summed_, /*gpus=*/1};
  RowPacker<int64_t> packer_{streams_, &GpuStreams::compute, buckets_};
  std::vector<DeviceMemory> memory_;
  std::vector<int64_t*> sums_;
  std::vector<int64_t*> addends_ = std::vector<int64_t*>(streams_.size());
  Owned<std::byte> host_;
  Owned<std::byte> left_out_;  // The sum of the GPUs' last integers.
};

}  // namespace

absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(
    int64_t count, FlatRange summed, GpuStreams& streams, Owned<std::byte> host,
    const absl::Span<const FlatRange>& unused, DeviceLease& device_lease) {
  auto sum = std::make_unique<CudaFixedPointSum>(count, summed, streams, std::move(host), unused,
                                                 device_lease);
  RETURN_IF_ERROR(sum->Allocate());
  return sum;
}

}  // namespace shoal::cuda
