#include "tests/simulator/toy_device_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "ps/shard/host_store.h"

namespace shoal::simulator {
namespace {

class ToyDeviceStore final : public ps::ShardStore {
 public:
  explicit ToyDeviceStore(ps::StoreSpec spec) : spec_(std::move(spec)) {
    spec_.shares_memory = false;  // No other process maps a device's memory.
    host_ = ps::HostStoreFactory(1)(spec_);
  }

  bool shares_devices_with_worker() const override { return spec_.shards == 1 && !spec_.backup; }

  void Add(int64_t step, absl::Span<const Addend> addends) override {
    if (!addends.front().packing.on_devices) return host_->Add(step, addends);
    CHECK(shares_devices_with_worker());
    for (const Addend& whole : addends) {
      const Payload part =
          ChunkOfGradient(spec_.layout, whole.index, whole.values, spec_.fixed_point);
      host_->Add(step, {{whole.index, part, Packing(), whole.first, whole.last}});
    }
  }

  Payload ReadWeights(int index, const Packing& packing) const override {
    if (!packing.on_devices) return host_->ReadWeights(index, packing);
    CHECK(shares_devices_with_worker());
    const auto all = std::make_shared<std::vector<float>>();
    for (int chunk = 0; chunk < spec_.chunks(); ++chunk) {
      const int64_t offset = spec_.layout.Offset(chunk);
      all->resize(std::max<int64_t>(std::ssize(*all), offset + spec_.layout.Size(chunk)));
      std::ranges::copy(host_->ReadWeights(chunk, {}).As<float>(), all->begin() + offset);
    }
    return {all, absl::MakeConstSpan(*all)};
  }

  void Fill(int index, const Payload& values) override { host_->Fill(index, values); }
  std::vector<double> SquaredNorms(int64_t step) const override {
    return host_->SquaredNorms(step);
  }
  std::vector<TensorNorms> Measure(int64_t step, const UpdatePlan& plan) const override {
    return host_->Measure(step, plan);
  }
  void Update(int64_t step, const UpdatePlan& plan) override { host_->Update(step, plan); }
  void DropSums(int64_t last_step) override { host_->DropSums(last_step); }
  void HoldState() override { host_->HoldState(); }
  void ReleaseHeldState(int end) override { host_->ReleaseHeldState(end); }
  Payload ReadSum(int64_t step, int index) const override { return host_->ReadSum(step, index); }
  Payload ReadState(int index) const override { return host_->ReadState(index); }
  Payload ReadHeldState(int index) const override { return host_->ReadHeldState(index); }

 private:
  ps::StoreSpec spec_;
  std::unique_ptr<ps::ShardStore> host_;
};

}  // namespace

std::unique_ptr<ps::ShardStore> MakeToyDeviceStore(const ps::StoreSpec& spec) {
  return std::make_unique<ToyDeviceStore>(spec);
}

Payload ChunkOfGradient(const ChunkLayout& layout, int chunk, const Payload& gradient,
                        bool fixed_point) {
  const size_t bytes = fixed_point ? sizeof(int64_t) : sizeof(float);
  return {nullptr,
          gradient.As<char>().subspan(layout.Offset(chunk) * bytes, layout.Size(chunk) * bytes)};
}

}  // namespace shoal::simulator
