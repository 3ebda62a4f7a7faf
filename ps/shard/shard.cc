#include "ps/shard/shard.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <utility>

#include "common/base/monitor/trace.h"
#include "common/protocol/packing.h"

namespace shoal::ps {
namespace {

// Sets the spans apart from those of a worker in the same process.
constexpr char kTrack[] = "shard";

std::unique_ptr<TableStore> MakeTableStore(const StoreSpec& spec, TableStoreSpec tables,
                                           int64_t version) {
  const ChunkRange buckets = spec.layout.buckets();
  if (buckets.size() == 0) return nullptr;
  return std::make_unique<TableStore>(
      std::move(tables),
      TableStore::Placement{
          .buckets = buckets.size(),
          .first_bucket = buckets.FirstOf(spec.shard, spec.shards) - buckets.begin,
          .shards = spec.shards,
          .fixed_point = spec.fixed_point,
          .version = version});
}

}  // namespace

Shard::Shard(StoreSpec spec, Optimizer optimizer, const StoreFactory& make_store,
             int64_t first_version, int64_t open_steps, TableStoreSpec tables)
    : spec_(std::move(spec)),
      optimizer_(std::move(optimizer)),
      tables_(MakeTableStore(spec_, std::move(tables), first_version)),
      sums_rows_(tables_ != nullptr && tables_->trains()),
      ledger_({PartsBelow(layout().buckets().end), spec_.trained_chunks() + (sums_rows_ ? 1 : 0),
               first_version, open_steps}),
      store_(make_store(spec_)),
      rounded_(open_steps) {}

bool Shard::Holds(int number) const {
  return 0 <= number && number < layout().buckets().end &&
         ChunkLayout::ShardOf(number, spec_.shards) == spec_.shard;
}

std::optional<int> Shard::rows_number() const {
  if (tables_ == nullptr) return std::nullopt;
  return layout().RowsNumber(spec_.shard, spec_.shards);
}

bool Shard::Serves(int number, const Packing& packing) const {
  if (HoldsBucket(number)) return packing == Packing();
  if (!HoldsChunk(number)) return false;
  if (!packing.on_devices) return Suits(packing, layout().Size(number));
  return number == 0 && packing == Packing{.on_devices = true} &&
         store_->shares_devices_with_worker();
}

bool Shard::Restore(const ChunkState& state) {
  if (!Holds(state.chunk) || state.version != ledger_.first_version()) return false;
  if (HoldsBucket(state.chunk)) {
    return FillBucket(state.chunk, state.values, &TableStore::FillWithState);
  }
  if (!layout().FitsState(state.chunk, state.values.size())) return false;
  Fill(state.chunk, state.values);
  return true;
}

bool Shard::Share(int number, const Shard& former) {
  // A former copy has the same layout unless a setup was malformed.
  if (!HoldsChunk(number) || !former.HoldsChunk(number) ||
      former.layout().StateArrays(number) != layout().StateArrays(number) ||
      former.layout().Size(number) != layout().Size(number)) {
    return false;
  }
  const int index = spec_.IndexOf(number);
  return store_->Share(index, *former.store_, former.spec_.IndexOf(number)) && ledger_.Fill(index);
}

void Shard::Fill(int chunk, const Payload& values) {
  const int index = spec_.IndexOf(chunk);
  if (ledger_.Fill(index)) store_->Fill(index, values);
}

bool Shard::FillBucket(int number, const Payload& rows,
                       bool (TableStore::*fill)(int, const Payload&)) {
  const int part = spec_.IndexOf(number);
  if (ledger_.IsFilled(part)) return true;
  return std::invoke(fill, tables_, BucketIndexOf(number), rows) && ledger_.Fill(part);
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
  if (HoldsBucket(push.chunk)) {
    return IsInitial(push) && FillBucket(push.chunk, push.values, &TableStore::FillWithInitialRows);
  }
  if (!IsWellFormed(push)) return false;
  if (IsInitial(push)) {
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

bool Shard::AbsorbRows(const PushRows& push) {
  const Lease& lease = push.lease;
  if (!sums_rows_ || push.chunk != rows_number() || lease.kind != LeaseKind::kTrain ||
      !ledger_.Accepts(lease.step)) {
    return false;
  }
  const TraceSpan span("sum", lease.step, kTrack);
  const std::optional<CheckedRows> rows = tables_->Check(push.rows);
  if (!rows) return false;
  // The rows are the ledger's last sum.
  if (const auto arrival = ledger_.Absorb(spec_.trained_chunks(), lease, push.read_version)) {
    tables_->Add(lease.step, *rows, arrival->last);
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
  if (!HoldsChunk(push.chunk)) return false;
  const bool integers = spec_.fixed_point && push.lease.kind == LeaseKind::kTrain;
  const size_t value_bytes = integers ? sizeof(int64_t) : sizeof(float);
  const int64_t size = layout().Size(push.chunk);
  return Suits(push.packing, size, value_bytes) &&
         push.values.size() == PackedBytes(push.packing, size, value_bytes);
}

bool Shard::IsInitial(const Push& push) const {
  return push.lease.kind == LeaseKind::kInitialize && ledger_.first_version() == 0 &&
         push.packing == Packing();
}

bool Shard::IsGradientOfOpenStep(const Push& push) const {
  return push.lease.kind == LeaseKind::kTrain && layout().trained().Contains(push.chunk) &&
         ledger_.Accepts(push.lease.step);
}

ShardSum Shard::Summary() const {
  ShardSum sum{.oldest_read = ledger_.oldest_read()};
  if (sums_rows_) sum.row_norms = tables_->SquaredNorms(version() + 1);
  if (spec_.trained_chunks() > 0) sum.squared_norms = store_->SquaredNorms(version() + 1);
  for (int index = 0; index < std::ssize(sum.squared_norms); ++index) {
    // Statistics are no part of the gradient's norm, but must be finite too.
    double& norm = sum.squared_norms[index];
    if (layout().HoldsStatistics(spec_.ChunkAt(index)) && std::isfinite(norm)) norm = 0;
  }
  return sum;
}

Payload Shard::Sum(int number) const {
  if (number == rows_number()) return tables_->ReadSum(version() + 1);
  return store_->ReadSum(version() + 1, spec_.IndexOf(number));
}

std::vector<TensorNorms> Shard::Measure(const Commit& proposal) const {
  if (spec_.trained_chunks() == 0) return {};
  const TraceSpan span("update", proposal.position.step, kTrack);
  return store_->Measure(version() + 1, optimizer_.PlanMeasurement(proposal));
}

void Shard::Apply(const Commit& commit) {
  if (!ledger_.Commit(commit.position.step)) return;
  if (spec_.trained_chunks() == 0 && tables_ == nullptr) return;
  const TraceSpan span("update", version(), kTrack);
  if (tables_ != nullptr) tables_->Commit(optimizer_.PlanRows(commit));
  if (spec_.trained_chunks() == 0) return;
  if (commit.apply) store_->Update(version(), optimizer_.Plan(commit));
  store_->DropSums(version());
}

void Shard::DiscardOpenSteps() {
  ledger_.DiscardOpenSteps();
  store_->DropSums(std::numeric_limits<int64_t>::max());
  if (tables_ != nullptr) tables_->DiscardSums();
}

void Shard::SetHold(const std::optional<Hold>& hold) {
  const int first_held = hold ? std::clamp(hold->first_chunk, 0, layout().buckets().end) : 0;
  if (ledger_.SetHold(hold ? std::optional(hold->version) : std::nullopt, PartsBelow(first_held))) {
    store_->HoldState();
    if (tables_ != nullptr) tables_->BeginHold();
    if (tables_ != nullptr && hold->base_step == 0 && !spec_.backup) tables_->BeginNotingChanges();
  }
  const int released_chunks = std::min(ledger_.first_held_part(), spec_.chunks());
  store_->ReleaseHeldState(released_chunks);
  if (tables_ != nullptr) tables_->ReleaseHeld(ledger_.first_held_part() - released_chunks);
}

Payload Shard::Weights(int number, const Packing& packing) const {
  if (HoldsBucket(number)) return tables_->ReadWeights(BucketIndexOf(number));
  return store_->ReadWeights(spec_.IndexOf(number), packing);
}

shoal::Weights Shard::Answer(const Pull& pull) const {
  if (pull.packing.format == WireFormat::kInt8) {
    return rounded_.Answer(pull, version(), [&] { return Weights(pull.chunk); });
  }
  return {pull.chunk, version(), Weights(pull.chunk, pull.packing), pull.packing};
}

std::optional<Payload> Shard::State(int number, int64_t version, int64_t base_step) const {
  const int index = spec_.IndexOf(number);
  const bool is_current = version >= 0 && version == ledger_.version();
  if (!is_current && !ledger_.IsHeld(index, version)) return std::nullopt;
  if (HoldsBucket(number)) return tables_->ReadState(BucketIndexOf(number), version, base_step);
  return is_current ? store_->ReadState(index) : store_->ReadHeldState(index);
}

std::optional<Payload> Shard::Rows(const Payload& ids) const {
  const TraceSpan span("read_rows", version() + 1, kTrack);
  return tables_->ReadRows(ids);
}

}  // namespace shoal::ps
