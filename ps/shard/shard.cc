#include "ps/shard/shard.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "common/base/monitor/trace.h"
#include "common/protocol/packing.h"

namespace shoal::ps {
namespace {

// Sets the spans apart from those of a worker in the same process.
constexpr char kTrack[] = "shard";

}  // namespace

Shard::Shard(StoreSpec spec, Optimizer optimizer, const StoreFactory& make_store,
             int64_t first_version, int64_t open_steps)
    : spec_(std::move(spec)),
      optimizer_(std::move(optimizer)),
      ledger_({spec_.chunks(), spec_.trained_chunks(), first_version, open_steps}),
      store_(make_store(spec_)) {}

bool Shard::Holds(int chunk) const {
  return layout().Contains(chunk) && ChunkLayout::ShardOf(chunk, spec_.shards) == spec_.shard;
}

bool Shard::Serves(int chunk, const Packing& packing) const {
  if (!Holds(chunk)) return false;
  if (!packing.on_devices) return Suits(packing, layout().Size(chunk));
  return chunk == 0 && packing == Packing{.on_devices = true} &&
         store_->shares_devices_with_worker();
}

bool Shard::Restore(const ChunkState& state) {
  if (!Holds(state.chunk) || state.version != ledger_.first_version() ||
      !layout().FitsState(state.chunk, state.values.size())) {
    return false;
  }
  Fill(state.chunk, state.values);
  return true;
}

void Shard::Fill(int chunk, const Payload& values) {
  const int index = spec_.IndexOf(chunk);
  if (ledger_.Fill(index)) store_->Fill(index, values);
}

bool Shard::AbsorbOnDevices(const Push& push) {
  const Lease& lease = push.lease;
  if (!Serves(push.chunk, push.packing) || lease.kind != LeaseKind::kTrain ||
      !ledger_.Accepts(lease.step)) {
    return false;
  }
  std::vector<ShardStore::Addend> addends;
  for (int index = 0; index < spec_.trained_chunks(); ++index) {
    if (const auto arrival = ledger_.Absorb(index, lease, push.read_version)) {
      addends.push_back({index, push.values, push.packing, arrival->first, arrival->last});
    }
  }
  if (!addends.empty()) {
    const TraceSpan span("sum", lease.step, kTrack);
    store_->Add(lease.step, addends);
  }
  return true;
}

bool Shard::Absorb(const Push& push) {
  if (push.packing.on_devices) return AbsorbOnDevices(push);
  const Lease& lease = push.lease;
  if (!IsWellFormed(push)) return false;
  if (lease.kind == LeaseKind::kInitialize && ledger_.first_version() == 0 &&
      push.packing == Packing()) {
    Fill(push.chunk, push.values);
    return true;
  }
  if (!IsGradientOfOpenStep(push)) return false;
  const int index = spec_.IndexOf(push.chunk);
  if (const auto arrival = ledger_.Absorb(index, lease, push.read_version)) {
    const TraceSpan span("sum", lease.step, kTrack);
    store_->Add(lease.step, {{index, push.values, push.packing, arrival->first, arrival->last}});
  }
  return true;
}

void Shard::AbsorbTogether(absl::Span<const Push* const> pushes) {
  std::map<int64_t, std::vector<ShardStore::Addend>> addends_by_step;
  for (const Push* push : pushes) {
    if (push->packing.on_devices || !IsWellFormed(*push) || !IsGradientOfOpenStep(*push)) continue;
    const int index = spec_.IndexOf(push->chunk);
    if (const auto arrival = ledger_.Absorb(index, push->lease, push->read_version)) {
      addends_by_step[push->lease.step].push_back(
          {index, push->values, push->packing, arrival->first, arrival->last});
    }
  }
  for (const auto& [step, addends] : addends_by_step) {
    const TraceSpan span("sum", step, kTrack);
    store_->Add(step, addends);
  }
}

bool Shard::IsWellFormed(const Push& push) const {
  if (!Holds(push.chunk)) return false;
  const bool integers = spec_.fixed_point && push.lease.kind == LeaseKind::kTrain;
  const size_t value_bytes = integers ? sizeof(int64_t) : sizeof(float);
  const int64_t size = layout().Size(push.chunk);
  return Suits(push.packing, size, value_bytes) &&
         push.values.size() == PackedBytes(push.packing, size, value_bytes);
}

bool Shard::IsGradientOfOpenStep(const Push& push) const {
  return push.lease.kind == LeaseKind::kTrain && layout().trained().Contains(push.chunk) &&
         ledger_.Accepts(push.lease.step);
}

ShardSum Shard::Summary() const {
  if (spec_.trained_chunks() == 0) return {{}, ledger_.oldest_read()};
  ShardSum sum{store_->SquaredNorms(version() + 1), ledger_.oldest_read()};
  for (int index = 0; index < std::ssize(sum.squared_norms); ++index) {
    // Statistics are no part of the gradient's norm, but must be finite too.
    double& norm = sum.squared_norms[index];
    if (layout().HoldsStatistics(spec_.ChunkAt(index)) && std::isfinite(norm)) norm = 0;
  }
  return sum;
}

std::vector<TensorNorms> Shard::Measure(const Commit& proposal) const {
  if (spec_.trained_chunks() == 0) return {};
  const TraceSpan span("update", proposal.position.step, kTrack);
  return store_->Measure(version() + 1, optimizer_.PlanMeasurement(proposal));
}

void Shard::Apply(const Commit& commit) {
  if (!ledger_.Commit(commit.position.step) || spec_.trained_chunks() == 0) return;
  const TraceSpan span("update", version(), kTrack);
  if (commit.apply) store_->Update(version(), optimizer_.Plan(commit));
  store_->DropSums(version());
}

void Shard::DiscardOpenSteps() {
  ledger_.DiscardOpenSteps();
  store_->DropSums(std::numeric_limits<int64_t>::max());
}

void Shard::SetHold(const std::optional<Hold>& hold) {
  const ChunkRange released{0, hold ? std::clamp(hold->first_chunk, 0, layout().chunks()) : 0};
  if (ledger_.SetHold(hold ? std::optional(hold->version) : std::nullopt,
                      released.CountOf(spec_.shard, spec_.shards))) {
    store_->HoldState();
  }
  store_->ReleaseHeldState(ledger_.first_held_part());
}

std::optional<Payload> Shard::State(int chunk, int64_t version) const {
  const int index = spec_.IndexOf(chunk);
  if (version >= 0 && version == ledger_.version()) return store_->ReadState(index);
  if (ledger_.IsHeld(index, version)) return store_->ReadHeldState(index);
  return std::nullopt;
}

}  // namespace shoal::ps
