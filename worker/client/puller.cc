#include "worker/client/puller.h"

#include <algorithm>
#include <utility>

#include "common/protocol/packing.h"
#include "common/protocol/streamed_unpack.h"
#include "common/protocol/weight_changes.h"

namespace shoal::worker {
namespace {

// In int8, parts take four bytes a value and a whole chunk's change takes one, so a chunk goes
// whole if about a quarter of it is used. But a change needs a base, which takes four. The gap
// between these shares keeps a chunk from changing its form with every lease.
constexpr double kShareToGoWhole = 0.33;
constexpr double kShareToStayWhole = 0.2;

// Weights that are not a change travel as floats in int8 too.
Packing PlainForm(Packing packing) {
  if (packing.format == WireFormat::kInt8) packing.format = WireFormat::kFp32;
  return packing;
}

}  // namespace

Puller::Puller(const ChunkLayout& layout, const ChunkRange& chunks, absl::Span<float> weights,
               WeightsAccess access)
    : layout_(layout),
      chunks_(chunks),
      weights_(weights),
      borrows_(access == WeightsAccess::kBorrow),
      states_(chunks.size()) {
  if (access != WeightsAccess::kInPlace) return;
  for (int chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    overlays_.emplace_back(weights.subspan(layout.Offset(chunk), layout.Size(chunk)));
  }
}

void Puller::Begin(const Request& request, Transfer transfer, absl::Duration now) {
  transfer_ = std::move(transfer);
  oldest_version_ = request.oldest_version;
  oldest_read_ = request.newest_version;
  answered_ = false;
  cancelled_ = false;
  std::vector<bool> shard_is_used(request.shards);
  for (int chunk = chunks_.begin; chunk < chunks_.end; ++chunk) {
    Chunk& state = At(chunk);
    const int64_t size = layout_.Size(chunk);
    Packing packing = PackingFor(chunk, request);
    const bool takes_change = packing == Packing{WireFormat::kInt8} && state.base_version >= 0;
    const auto bytes = static_cast<int64_t>(takes_change ? ChangeBytes(size)
                                                         : PackedBytes(PlainForm(packing), size));
    // An unused chunk is forgotten even if it is held, because another puller may write there.
    if (bytes > 0) {
      if (request.shards > 0) shard_is_used[ChunkLayout::ShardOf(chunk, request.shards)] = true;
      if (state.held_version == request.newest_version && state.packing.format == packing.format &&
          state.in_place.Intact()) {
        continue;
      }
      transfer_->Add(chunk, bytes, now);
    }
    state = {.packing = std::move(packing), .base_version = takes_change ? state.base_version : -1};
  }
  probes_.clear();
  for (int shard = 0; shard < request.shards; ++shard) {
    const int chunk = chunks_.FirstOf(shard, request.shards);
    if (shard_is_used[shard] || chunk >= chunks_.end) continue;
    probes_.push_back(chunk);
    transfer_->Add(chunk, 0, now);
  }
}

Packing Puller::PackingFor(int chunk, const Request& request) {
  const int64_t offset = layout_.Offset(chunk);
  const int64_t size = layout_.Size(chunk);
  Packing packing = {FormatOf(layout_, chunk, request.format),
                     UsedParts({offset, offset + size}, request.unused)};
  if (packing.format != WireFormat::kInt8 || request.keeps_unused) return packing;
  const double share = static_cast<double>(PackedBytes(PlainForm(packing), size)) /
                       static_cast<double>(size * sizeof(float));
  if (share >= (At(chunk).base_version >= 0 ? kShareToStayWhole : kShareToGoWhole)) {
    packing.parts.reset();
  }
  return packing;
}

bool Puller::probing() const {
  return std::ranges::any_of(probes_, [&](int chunk) { return transfer_->Awaits(chunk); });
}

void Puller::Cancel() {
  if (!running()) return;
  cancelled_ = true;
  transfer_->Cancel();
}

std::vector<Pull> Puller::TakeDue(absl::Duration now) {
  std::vector<Pull> due;
  if (!transfer_) return due;
  for (const int chunk : transfer_->TakeDue(now)) {
    due.push_back({chunk, oldest_version_, At(chunk).packing, At(chunk).base_version});
  }
  return due;
}

int64_t Puller::Take(const Weights& weights, absl::Duration now) {
  if (!transfer_ || !transfer_->Awaits(weights.chunk)) return 0;
  if (cancelled_) {
    transfer_->Answer(weights.chunk, now);
    return 0;
  }
  if (!Answers(weights)) return 0;
  Chunk& state = At(weights.chunk);
  state.base_version = -1;
  if (!Store(weights) || !weights.values.Intact()) {
    state.in_place = {};
    transfer_->Repeat(weights.chunk);
    return 0;
  }
  transfer_->Answer(weights.chunk, now);
  answered_ = true;
  // An answer without values only shows that the step is open, and makes no gradient stale.
  if (weights.values.size() > 0) oldest_read_ = std::min(oldest_read_, weights.version);
  if (!state.packing.parts) state.held_version = weights.version;
  if (PlainForm(state.packing) == Packing() && state.in_place.size() == 0) {
    state.base_version = weights.version;
  }
  return static_cast<int64_t>(weights.values.size());
}

bool Puller::Answers(const Weights& weights) {
  const Chunk& state = At(weights.chunk);
  if (weights.version < oldest_version_ || weights.packing != state.packing) return false;
  if (weights.base_version >= 0) return weights.base_version == state.base_version;
  return weights.values.size() ==
         PackedBytes(PlainForm(state.packing), layout_.Size(weights.chunk));
}

bool Puller::Store(const Weights& weights) {
  const absl::Span<float> target =
      weights_.subspan(layout_.Offset(weights.chunk), layout_.Size(weights.chunk));
  // A change fails only if something else has written to the flat space, as a script may.
  if (weights.base_version >= 0) return ApplyChange(weights.values, target);
  // A payload that names its segment is this process's own, and its shard could not update it in
  // place for as long as it was kept.
  const Payload::Home& home = weights.values.home();
  const bool borrowed =
      borrows_ && weights.packing == Packing() && home.stamp != nullptr && home.segment == nullptr;
  if (borrowed ||
      (!overlays_.empty() && overlays_[weights.chunk - chunks_.begin].Map(weights.values))) {
    At(weights.chunk).in_place = weights.values;
    return true;
  }
  const auto unpack = std::ssize(weights_) > kMostCachedValues ? UnpackPastCache : Unpack;
  unpack(PlainForm(weights.packing), weights.values, target);
  return true;
}

std::vector<BorrowedChunk> Puller::Borrowed(FlatRange range) const {
  std::vector<BorrowedChunk> found;
  for (int chunk = chunks_.begin; borrows_ && chunk < chunks_.end; ++chunk) {
    const Payload& values = states_[chunk - chunks_.begin].in_place;
    const int64_t offset = layout_.Offset(chunk);
    if (values.size() > 0 && offset < range.end && range.begin < offset + layout_.Size(chunk)) {
      found.push_back({offset, values});
    }
  }
  return found;
}

bool Puller::Intact() const {
  return std::ranges::all_of(states_, [](const Chunk& state) { return state.in_place.Intact(); });
}

int64_t Puller::ready_until() const {
  if (done()) return std::ssize(weights_);
  return running() && answered_ ? layout_.Offset(transfer_->FirstUnanswered()) : 0;
}

}  // namespace shoal::worker
