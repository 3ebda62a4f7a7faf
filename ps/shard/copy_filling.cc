#include "ps/shard/copy_filling.h"

#include <algorithm>

#include "absl/functional/function_ref.h"

namespace shoal::ps {
namespace {

// What a copy may have under way with all its givers together.
constexpr int64_t kMoveCreditBytes = 4 * kPeerCreditBytes;

// Calls `visit` with each of the copy's chunks and buckets, and the bytes that it counts for.
void ForEachPartOf(const Shard& copy, absl::FunctionRef<void(int number, int64_t bytes)> visit) {
  for (const ChunkRange& range : {copy.layout().all(), copy.layout().buckets()}) {
    for (int number = range.begin; number < range.end; ++number) {
      if (copy.Holds(number)) visit(number, range.chunk_size * int64_t{sizeof(float)});
    }
  }
}

}  // namespace

void CopyFilling::Fetch(PeerId source, const Shard& copy, absl::Duration now) {
  sources_ = {source};
  transfer_.emplace(1, kPeerCreditBytes);
  ForEachPartOf(copy, [&](int number, int64_t bytes) { transfer_->Add(number, bytes, now); });
}

void CopyFilling::Move(absl::Span<const Endpoint> givers, const std::optional<FormerCopies>& former,
                       int64_t version, Shard& copy, absl::Duration now) {
  moves_ = true;
  for (const Endpoint& giver : givers) sources_.push_back(giver.id);
  const auto count = static_cast<int>(givers.size());
  transfer_.emplace(count, std::min(kPeerCreditBytes, kMoveCreditBytes / count));
  ForEachPartOf(copy, [&](int number, int64_t bytes) {
    const Shard* own = former ? former->Find(number, version) : nullptr;
    if (own == nullptr) {
      transfer_->Add(number, bytes, now);
    } else if (!copy.Share(number, *own)) {
      staying_.push_back(number);
    }
  });
}

absl::Status CopyFilling::ContinueLoading(Shard& copy, absl::Duration now) {
  absl::Status status = loading_->Continue(copy, now);
  if (!status.ok()) Fetch(kCoordinator, copy, now);
  if (!status.ok() || copy.version() >= 0) loading_.reset();
  return status;
}

absl::StatusOr<size_t> CopyFilling::CopyNext(const FormerCopies& former, int64_t version,
                                             Shard& copy) {
  const int number = staying_.back();
  staying_.pop_back();
  const std::optional<Payload> state = former.Find(number, version)->State(number, version);
  if (!state || !copy.Restore({number, version, *state})) {
    return absl::InternalError("a former copy does not fit the new one");
  }
  ++moved_;
  return state->size();
}

std::vector<std::pair<PeerId, Body>> CopyFilling::TakeDue(int64_t version, absl::Duration now) {
  std::vector<std::pair<PeerId, Body>> due;
  if (!transfer_) return due;
  auto source_of = [this](int chunk) {
    return sources_[ChunkLayout::ShardOf(chunk, static_cast<int>(sources_.size()))];
  };
  for (const int chunk : transfer_->TakeDue(now)) {
    due.emplace_back(source_of(chunk), FetchState{chunk, version});
  }
  for (const Inquiry& inquiry : transfer_->TakeInquiries(now)) {
    due.emplace_back(source_of(inquiry.chunk), inquiry);
  }
  if (transfer_->done()) transfer_.reset();
  return due;
}

bool CopyFilling::OnState(const ChunkState& state, Shard& copy, absl::Duration now) {
  if (!transfer_ || !copy.Restore(state)) return false;
  if (transfer_->Answer(state.chunk, now) && moves_) ++moved_;
  return true;
}

void CopyFilling::OnReply(const InquiryReply& reply) {
  if (transfer_) transfer_->OnReply(reply);
}

}  // namespace shoal::ps
