
#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "absl/log/check.h"
#include "common/base/status_macros.h"
#include "models/dtypes.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/gpu_streams.h"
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

  absl::Status Open() {
    for (int gpu = 0; gpu < size(); ++gpu) {
      ASSIGN_OR_RETURN(devices_.emplace_back(), MakeDevice(streams_->compute(gpu), precision_));
      flows_.emplace_back(*this, gpu);
    }
    return size() == 1 ? absl::OkStatus() : CheckCollectives();
  }

  int size() const override { return streams_->size(); }
  Device& device(int index) override { return *devices_[index]; }
  Dtype dtype() const override { return DtypeOf(precision_); }

  absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count,
                                                                   FlatRange summed) override {
    return cuda::MakeFixedPointSum(count, summed, *streams_);
  }

  void OfferPushMemory(std::byte* memory, bool fixed_point) override {
    if (!fixed_point) offered_ = memory;
  }

  absl::Status AllocateParameters(int64_t count, FlatRange summed) override {
    CHECK(broadcast_ == nullptr);
    ASSIGN_OR_RETURN(broadcast_, WeightBroadcast::Create(*streams_, count, dtype()));
    if (summed.size() > 0) {
      ASSIGN_OR_RETURN(sum_, GradientSum::Create(*streams_, count, summed, offered_));
    }
    return absl::OkStatus();
  }

  // The rest of what is free is for scratch memory and for kernels that the libraries load later.
  size_t PreferredWorkspaceBytes() const override {
    size_t bytes = kMaxWorkspaceBytes;
    for (int gpu = 0; gpu < size(); ++gpu) {
      bytes = std::min(bytes, streams_->compute(gpu).FreeBytes().value_or(0) / 4 * 3);
    }
    return bytes;
  }

  const void* rounded_weights(int index) override { return broadcast_->rounded(index); }
  const float* weights(int index) override { return broadcast_->weights(index); }
  float* gradient(int index) override { return sum_ ? sum_->gradient(index) : nullptr; }
  absl::Span<float> host_weights() override { return broadcast_->host(); }
  absl::Span<const float> host_gradient() override {
    return sum_ ? sum_->host() : absl::Span<const float>();
  }

  void Begin(Flow& host, FlatRange changed) override {
    broadcast_->Begin(host, changed);
    if (sum_) sum_->Begin(host);
  }
  Flow* flow(int index) override { return &flows_[index]; }
  absl::Status BeginSum(float factor) override { return sum_->BeginSum(factor); }
  absl::Status FinishSum() override { return sum_->FinishSum(); }

  absl::Status Finish() override {
    if (const absl::Status status = streams_->Wait(); !status.ok()) {
      streams_->Drain();
      return status;
    }
    return DeviceGroup::Finish();
  }

 private:
  class GpuFlow final : public Flow {
   public:
    GpuFlow(CudaDeviceGroup& group, int gpu) : group_(group), gpu_(gpu) {}

    void AwaitWeights(FlatRange range) override { group_.broadcast_->Await(gpu_, range.end); }
    void Release(int64_t begin) override { group_.sum_->Release(gpu_, begin); }

   private:
    CudaDeviceGroup& group_;
    int gpu_;
  };

  // Where PCIe is set up wrongly, transfers between GPUs can hang or bring other bytes. The values
  // are whole numbers, so their sum is exact in any order.
  absl::Status CheckCollectives() {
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
    streams_->ReduceScatter(buffers.gpus(), {0, count});
    streams_->AllGather(buffers.gpus(), {0, count});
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
  Precision precision_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::deque<GpuFlow> flows_;
  std::byte* offered_ = nullptr;
  std::unique_ptr<WeightBroadcast> broadcast_;
  std::unique_ptr<GradientSum> sum_;  // Null if there are no gradients.
};

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceGroup>> MakeDeviceGroup(const std::vector<int>& ordinals,
                                                             Precision precision,
                                                             absl::Duration timeout) {
  CHECK(!ordinals.empty());
  ASSIGN_OR_RETURN(std::unique_ptr<GpuStreams> streams, GpuStreams::Create(ordinals, timeout));
  auto group = std::make_unique<CudaDeviceGroup>(std::move(streams), precision);
  RETURN_IF_ERROR(group->Open());
  return group;
}

}  // namespace shoal::cuda
