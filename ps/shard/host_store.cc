#include "ps/shard/host_store.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/parallel_for.h"
#include "common/optimizer/host_update.h"
#include "common/protocol/packing.h"
#include "ps/shard/background_pass.h"
#include "ps/shard/host_sum.h"
#include "ps/shard/state_pool.h"

namespace shoal::ps {
namespace {

// Starting a thread costs about as much as updating a tenth of this many parameters.
constexpr int64_t kParametersPerThread = 1 << 19;

template <typename Float>
HostArrays<Float> Split(Float* state, int64_t size) {
  return {state, state + size, state + 2 * size};
}

// Each chunk has a second slot, for the version that is held. A slot that is not used takes only
// address space. So unless that is limited, the pool has room for any shard that may succeed this
// one, whose chunks can then stay where they are.
int SharedSlots(const StoreSpec& spec) {
  if (!spec.shares_memory || spec.backup) return 0;
  rlimit limit = {};
  const bool is_unlimited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
  return 2 * (is_unlimited ? spec.layout.chunks() : spec.chunks());
}

class HostStore final : public ShardStore {
 public:
  HostStore(const StoreSpec& spec, int threads)
      : spec_(spec),
        threads_(threads),
        pool_(SharedSlots(spec), ChunkLayout::kTrainedArrays * spec.layout.all().chunk_size),
        state_(spec.chunks()),
        pulled_in_bf16_(spec.chunks()) {}

  void Fill(int index, const Payload& values) override {
    state_[index] = pool_.Allocate(StateSize(index));
    float* const state = state_[index].get();
    std::fill(std::ranges::copy(values.As<float>(), state).out, state + StateSize(index), 0);
  }

  bool Share(int index, const ShardStore& former, int former_index) override {
    const auto* other = dynamic_cast<const HostStore*>(&former);
    if (other == nullptr || other->spec_.backup != spec_.backup ||
        SharedSlots(other->spec_) < SharedSlots(spec_)) {
      return false;
    }
    other->AwaitUpdate(former_index);
    // A reader maps one segment of each server, so the other chunks must lie in the same one.
    pool_ = other->pool_;
    state_[index] = other->state_[former_index];
    return true;
  }

  void Add(int64_t step, absl::Span<const Addend> addends) override {
    auto sum = sums_.find(step);
    if (sum == sums_.end()) {
      if (spare_sums_.empty()) spare_sums_.push_back(HostSum::ForChunks(spec_));
      sum = sums_.emplace(step, std::move(spare_sums_.back())).first;
      spare_sums_.pop_back();
    }
    int64_t values = 0;
    for (const Addend& addend : addends) {
      ForEachPart(addend.packing, Size(addend.index),
                  [&](int64_t, int64_t, int64_t count) { values += count; });
    }
    // Each chunk has one thread, which adds its addends in their order.
    ParallelFor(std::ssize(addends), ThreadsFor(values), [&](int number) {
      const int index = addends[number].index;
      if (std::ranges::count(addends.first(number), index, &Addend::index) > 0) return;
      AwaitUpdate(index);  // The last update may still need the sum's memory.
      for (const Addend& addend : addends.subspan(number)) {
        if (addend.index == index) sum->second[index].Add(addend);
      }
    });
  }

  std::vector<double> SquaredNorms(int64_t step) const override {
    const std::vector<HostSum>& sums = sums_.at(step);
    std::vector<double> norms(sums.size());
    std::ranges::transform(sums, norms.begin(), &HostSum::squared_norm);
    return norms;
  }

  std::vector<TensorNorms> Measure(int64_t step, const UpdatePlan& plan) const override {
    std::vector<std::vector<TensorNorms>> by_chunk(spec_.trained_chunks());
    ForEachTrained([&](int index) {
      AwaitUpdate(index);
      by_chunk[index] =
          MeasureRange(plan, spec_.ChunkAt(index), Offset(index), ReadSum(step, index).As<float>(),
                       Split<const float>(state_[index].get(), Size(index)));
    });
    std::vector<TensorNorms> all;
    for (const auto& parts : by_chunk) all.insert(all.end(), parts.begin(), parts.end());
    return all;
  }

  // A large update goes on after the call, so that the first chunks are sent meanwhile.
  void Update(int64_t step, const UpdatePlan& plan) override {
    AwaitUpdate();
    applied_sums_ = absl::MakeSpan(sums_.at(step));
    const int threads = ThreadsFor(TrainedParameters());
    if (threads == 0) return ForEachTrained([&](int index) { UpdateChunk(index, plan); });
    update_ = std::make_unique<BackgroundPass>(
        spec_.trained_chunks(), threads, [this, plan](int index) { UpdateChunk(index, plan); },
        std::make_shared<TraceSpan>("update", step, spec_.backup ? "backup's update" : "update"));
  }

  void DropSums(int64_t last_step) override {
    while (!sums_.empty() && sums_.begin()->first <= last_step) {
      spare_sums_.push_back(std::move(sums_.extract(sums_.begin()).mapped()));
    }
  }

  void HoldState() override {
    AwaitUpdate();
    held_ = state_;
  }

  void ReleaseHeldState(int end) override {
    if (end >= std::ssize(held_)) return held_.clear();
    std::fill_n(held_.begin(), end, nullptr);
  }

  Payload ReadWeights(int index, const Packing& packing) const override {
    AwaitUpdate(index);
    if (packing == Packing{WireFormat::kBf16} && index < std::ssize(applied_sums_)) {
      pulled_in_bf16_[index] = 1;
      if (std::optional<Payload> kept = KeepInBf16(index)) return *std::move(kept);
    }
    return Pack(packing, pool_.Lend(state_[index], Size(index)));
  }
  Payload ReadSum(int64_t step, int index) const override { return sums_.at(step)[index].Values(); }
  Payload ReadState(int index) const override {
    AwaitUpdate(index);
    return pool_.Lend(state_[index], StateSize(index));
  }
  Payload ReadHeldState(int index) const override {
    return pool_.Lend(held_[index], StateSize(index));
  }

 private:
  int64_t Offset(int index) const { return spec_.layout.Offset(spec_.ChunkAt(index)); }
  int64_t Size(int index) const { return spec_.layout.Size(spec_.ChunkAt(index)); }
  int64_t StateSize(int index) const {
    return spec_.layout.StateArrays(spec_.ChunkAt(index)) * Size(index);
  }

  int64_t TrainedParameters() const {
    return spec_.trained_chunks() * spec_.layout.trained().chunk_size;
  }

  int ThreadsFor(int64_t parameters) const {
    return static_cast<int>(std::min<int64_t>(threads_, parameters / kParametersPerThread));
  }

  // Calls `visit` with the index of each trained chunk, on several threads.
  void ForEachTrained(absl::FunctionRef<void(int index)> visit) const {
    ParallelFor(spec_.trained_chunks(), ThreadsFor(TrainedParameters()), visit);
  }

  // Call before any use of a chunk's state, or of the sum that its last update applied.
  void AwaitUpdate(int index) const {
    if (update_ != nullptr && index < spec_.trained_chunks()) update_->Await(index);
  }
  void AwaitUpdate() {
    for (int index = 0; index < spec_.trained_chunks(); ++index) AwaitUpdate(index);
    update_.reset();
  }

  void UpdateChunk(int index, const UpdatePlan& plan) {
    // State that is held, or still on its way to a slow reader, stays as it is; the update then
    // goes into new arrays. So no reader sees two versions, and none is waited for.
    StatePool::Arrays& before = state_[index];
    StatePool::Arrays after = IsLent(before) ? pool_.Allocate(StateSize(index)) : before;
    pool_.Invalidate(after);
    UpdateRange(plan, Offset(index), applied_sums_[index].Values().As<float>(),
                Split<const float>(before.get(), Size(index)), Split(after.get(), Size(index)));
    before = std::move(after);
    applied_sums_[index].Spend();
    // A chunk that was pulled in bf16 will be again, and is cheapest to round while in the cache.
    if (std::exchange(pulled_in_bf16_[index], 0) != 0) KeepInBf16(index);
  }

  std::optional<Payload> KeepInBf16(int index) const {
    return applied_sums_[index].KeepInBf16(absl::MakeConstSpan(state_[index].get(), Size(index)));
  }

  StoreSpec spec_;
  int threads_;
  StatePool pool_;
  std::vector<StatePool::Arrays> state_;  // A chunk's entry is null until it is filled.
  std::vector<StatePool::Arrays> held_;
  std::map<int64_t, std::vector<HostSum>> sums_;  // The key is the step.
  std::vector<std::vector<HostSum>> spare_sums_;
  // The sums of the last update. They stay in place when their vector moves between the two above.
  absl::Span<HostSum> applied_sums_;
  // Whether each chunk's version was pulled whole in bf16. Threads could not share a vector<bool>.
  mutable std::vector<uint8_t> pulled_in_bf16_;
  // The update is last, so that its threads end before anything that they use.
  std::unique_ptr<BackgroundPass> update_;
};

}  // namespace

StoreFactory HostStoreFactory(int threads) {
  return [threads](const StoreSpec& spec) { return std::make_unique<HostStore>(spec, threads); };
}

}  // namespace shoal::ps
