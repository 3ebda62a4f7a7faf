
#include <algorithm>
#include <deque>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "models/dtypes.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/cuda_shard_host.h"
#include "worker/backend/cuda/device_lease.h"
#include "worker/backend/cuda/fixed_point_sum.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/gpu_threads.h"
#include "worker/backend/cuda/gradient_sum.h"
#include "worker/backend/cuda/weight_broadcast.h"

namespace shoal::cuda {
namespace {

// This much holds tens of thousands of tokens of BERT-base, beyond which products get no faster.
constexpr size_t kMaxWorkspaceBytes = size_t{8} << 30;

class CudaDeviceGroup final : public DeviceGroup {
 public:
  CudaDeviceGroup(std::unique_ptr<GpuStreams> streams, Precision precision)
      : streams_(std::move(streams)), precision_(precision) {}
  ~CudaDeviceGroup() override { streams_->Drain(); }

  absl::Status Open(bool deterministic) {
    for (int gpu = 0; gpu < size(); ++gpu) {
      ASSIGN_OR_RETURN(devices_.emplace_back(),
                       MakeDevice(streams_->compute(gpu), precision_, deterministic));
      flows_.emplace_back(*this, gpu);
    }
    return size() == 1 ? absl::OkStatus() : CheckCollectives();
  }

  int size() const override { return streams_->size(); }
  Device& device(int index) override { return *devices_[index]; }
  Dtype dtype() const override { return DtypeOf(precision_); }

  absl::Status ForEachDevice(int count, absl::FunctionRef<void(int)> body) override {
    return threads_.Run(count, body);
  }

  absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count,
                                                                   FlatRange summed) override {
    return cuda::MakeFixedPointSum(count, summed, *streams_,
                                   PinOffered(offered_for_integers_, count * sizeof(int64_t)),
                                   unused_, device_lease_);
  }

  ShardHost* shard_host() override { return &shard_host_; }

  void OfferPushMemory(std::byte* memory, bool fixed_point) override {
    (fixed_point ? offered_for_integers_ : offered_for_floats_) = memory;
  }

  bool OfferBorrowedWeights(const FindBorrowed& find) override {
    find_borrowed_ = find;
    return true;
  }

  std::vector<std::string> TakeNotices() override { return std::exchange(notices_, {}); }

  absl::Status AllocateParameters(int64_t count, FlatRange summed) override {
    CHECK(broadcast_ == nullptr);
    ASSIGN_OR_RETURN(broadcast_, WeightBroadcast::Create(*streams_, threads_, count, dtype(),
                                                         find_borrowed_, notices_));
    if (summed.size() > 0) {
      ASSIGN_OR_RETURN(sum_,
                       GradientSum::Create(*streams_, count, summed,
                                           PinOffered(offered_for_floats_, count * sizeof(float))));
    }
    return device_lease_.Open(*this, count, summed);
  }

  // The rest of what is free is for scratch memory and for kernels that the libraries load later.
  size_t PreferredWorkspaceBytes() const override {
    return std::min(kMaxWorkspaceBytes, shard_host_.BytesForPasses() / 4 * 3);
  }

  const void* rounded_weights(int index) override { return broadcast_->rounded(index); }
  const float* weights(int index) override {
    return device_lease_.active() ? device_lease_.weights(index) : broadcast_->weights(index);
  }
  float* gradient(int index) override { return sum_ ? sum_->gradient(index) : nullptr; }
  absl::Span<float> host_weights() override { return broadcast_->host(); }
  absl::Span<const float> host_gradient() override {
    return sum_ ? sum_->host() : absl::Span<const float>();
  }

  void SetUnused(absl::Span<const FlatRange> unused) override { unused_ = unused; }
  void Begin(Flow& host, FlatRange changed) override {
    if (device_lease_.active()) return device_lease_.Begin(changed);
    broadcast_->Begin(host, device_lease_.BeginOnHost(changed), unused_);
    if (sum_) sum_->Begin(host, unused_);
  }
  Flow* flow(int index) override { return &flows_[index]; }
  absl::Status BeginSum(float factor) override {
    return device_lease_.active() ? device_lease_.BeginSum(factor) : sum_->BeginSum(factor);
  }
  absl::Status FinishSum() override {
    return device_lease_.active() ? absl::OkStatus() : sum_->FinishSum();
  }

  absl::Status Finish() override {
    unused_ = {};
    const absl::Status status = streams_->Wait();
    if (!status.ok()) streams_->Drain();
    device_lease_.Finish();
    RETURN_IF_ERROR(status);
    if (broadcast_) broadcast_->Finish();
    return DeviceGroup::Finish();
  }

 private:
  class GpuFlow final : public Flow {
   public:
    GpuFlow(CudaDeviceGroup& group, int gpu) : group_(group), gpu_(gpu) {}

    void AwaitWeights(FlatRange range) override {
      if (group_.device_lease_.active()) return group_.device_lease_.Await(gpu_, range.end);
      group_.broadcast_->Await(gpu_, range.end);
    }
    void Release(int64_t begin) override {
      if (group_.device_lease_.active()) return group_.device_lease_.Release(gpu_, begin);
      group_.sum_->Release(gpu_, begin);
    }

   private:
    CudaDeviceGroup& group_;
    int gpu_;
  };

  // Returns null if no memory was offered, or if it cannot be pinned.
  Owned<std::byte> PinOffered(std::byte* memory, size_t bytes) {
    if (memory == nullptr) return nullptr;
    absl::StatusOr<Owned<std::byte>> pinned = streams_->compute(0).Pin(memory, bytes);
    if (pinned.ok()) return *std::move(pinned);
    notices_.push_back(
        absl::StrCat("cannot pin the shared memory for gradients (", pinned.status().message(),
                     "), so they go through TCP even to servers of this machine, which is slower"));
    return nullptr;
  }

  // Where PCIe is set up wrongly, transfers between GPUs can hang or bring other bytes. A lease
  // from the host uses the first pair of collectives, and one that stays on the GPUs the second.
  absl::Status CheckCollectives() {
    RETURN_IF_ERROR(CheckSum([&](absl::Span<float* const> buffers, FlatRange range) {
      streams_->ReduceScatter(buffers, range);
      streams_->AllGather(buffers, range);
    }));
    return CheckSum([&](absl::Span<float* const> buffers, FlatRange range) {
      const int root = size() - 1;
      streams_->Reduce(buffers, range, root);
      streams_->Broadcast(buffers[root], root, buffers, range);
    });
  }

  // `queue_sum` is to leave the sum of all buffers in each. The values are whole numbers, so their
  // sum is exact in any order.
  absl::Status CheckSum(absl::FunctionRef<void(absl::Span<float* const>, FlatRange)> queue_sum) {
    const int64_t count = int64_t{1031} * size();
    const size_t bytes = count * sizeof(float);
    std::vector<float> values(count);
    std::vector<float> expected(count);
    ASSIGN_OR_RETURN(const FlatBuffers buffers, FlatBuffers::Allocate(*streams_, count));
    for (int gpu = 0; gpu < size(); ++gpu) {
      std::iota(values.begin(), values.end(), static_cast<float>(gpu + 1));
      std::ranges::transform(values, expected, expected.begin(), std::plus());
      device(gpu).CopyToDevice(values.data(), bytes, buffers.gpus()[gpu]);
    }
    RETURN_IF_ERROR(Finish());
    queue_sum(buffers.gpus(), {0, count});
    RETURN_IF_ERROR(Finish());
    for (int gpu = 0; gpu < size(); ++gpu) {
      device(gpu).CopyToHost(buffers.gpus()[gpu], bytes, values.data());
      RETURN_IF_ERROR(device(gpu).Synchronize());
      if (values == expected) continue;
      return absl::InternalError(
          "NCCL's sum across the GPUs is wrong; NCCL_P2P_DISABLE=1 avoids direct transfers between "
          "them");
    }
    return absl::OkStatus();
  }

  std::unique_ptr<GpuStreams> streams_;  // Declared first, so that it outlives the rest.
  GpuThreads threads_{*streams_};
  Precision precision_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::deque<GpuFlow> flows_;
  std::byte* offered_for_floats_ = nullptr;
  std::byte* offered_for_integers_ = nullptr;
  FindBorrowed find_borrowed_;
  std::vector<std::string> notices_;
  absl::Span<const FlatRange> unused_;  // Empty between leases.
  std::unique_ptr<WeightBroadcast> broadcast_;
  std::unique_ptr<GradientSum> sum_;  // Null if there are no gradients.
  DeviceLease device_lease_{*streams_};
  CudaShardHost shard_host_{*streams_, device_lease_};
};

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceGroup>> MakeDeviceGroup(const std::vector<int>& ordinals,
                                                             Precision precision,
                                                             absl::Duration timeout,
                                                             bool deterministic) {
  CHECK(!ordinals.empty());
  ASSIGN_OR_RETURN(std::unique_ptr<GpuStreams> streams, GpuStreams::Create(ordinals, timeout));
  auto group = std::make_unique<CudaDeviceGroup>(std::move(streams), precision);
  RETURN_IF_ERROR(group->Open(deterministic));
  return group;
}

}  // namespace shoal::cuda
