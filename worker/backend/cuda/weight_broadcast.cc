#include "worker/backend/cuda/weight_broadcast.h"

#include <algorithm>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

FlatRange RangeOf(const BorrowedWeights& weights) {
  return {weights.begin, weights.begin + std::ssize(weights.values)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<WeightBroadcast>> WeightBroadcast::Create(
    GpuStreams& streams, GpuThreads& threads, int64_t count, Dtype dtype,
    DeviceGroup::FindBorrowed find_borrowed, std::vector<std::string>& notices) {
  ASSIGN_OR_RETURN(FlatBuffers buffers, FlatBuffers::Allocate(streams, count));
  std::unique_ptr<WeightBroadcast> broadcast(new WeightBroadcast(
      streams, threads, std::move(buffers), dtype, std::move(find_borrowed), notices));
  for (int gpu = 0; gpu < streams.size(); ++gpu) {
    GpuState& state = broadcast->gpus_.emplace_back();
    if (dtype != Dtype::kFp32) {
      ASSIGN_OR_RETURN(state.rounded, streams.compute(gpu).Allocate(count * BytesOf(dtype)));
    }
    for (int bucket = 0; bucket < broadcast->buckets_.size(); ++bucket) {
      ASSIGN_OR_RETURN(state.arrived.emplace_back(), streams.transfer(gpu).MakeEvent());
    }
  }
  return broadcast;
}

void WeightBroadcast::Begin(Flow& host, FlatRange changed, absl::Span<const FlatRange> unused) {
  host_ = &host;
  sent_ = 0;
  packer_.Begin(unused);
  for (GpuState& state : gpus_) state.awaited = 0;
  for (int bucket = 0; bucket < buckets_.size(); ++bucket) {
    if (Overlap(changed, buckets_.Content(bucket)).size() > 0) stale_[bucket] = true;
  }
}

void WeightBroadcast::Await(int gpu, int64_t end) {
  GpuState& state = gpus_[gpu];
  int needed = state.awaited;
  bool missing = false;
  for (; needed < buckets_.size() && buckets_.Content(needed).begin < end; ++needed) {
    missing |= needed >= sent_ && stale_[needed];
  }
  if (missing) {
    threads_.RunAlone(gpu, [&] {
      for (; sent_ < needed; ++sent_) {
        if (stale_[sent_]) Send(sent_);
      }
    });
  }
  while (state.awaited < needed) streams_.compute(gpu).QueueWait(state.arrived[state.awaited++]);
}

void WeightBroadcast::Send(int bucket) {
  const FlatRange content = buckets_.Content(bucket);
  host_->AwaitWeights(content);
  const auto [before, packed, after] = packer_.Cut(bucket);
  const std::vector<BorrowedWeights> pinned = Borrow(content, packed);
  SendWhole(before, content, pinned);
  SendPacked(bucket, packed);
  SendWhole(after, content, pinned);
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    Stream& stream = streams_.transfer(gpu);
    if (dtype_ != Dtype::kFp32) {
      stream.Queue("rounding the weights", kernels::Convert, content.size(),
                   weights(gpu) + content.begin,
                   Values(gpus_[gpu].rounded.get(), dtype_) + content.begin);
    }
    stream.RecordEvent(gpus_[gpu].arrived[bucket]);
  }
  // A later lease may need the rows that were left out.
  stale_[bucket] = packed.size() > 0;
}

std::vector<BorrowedWeights> WeightBroadcast::Borrow(FlatRange content, FlatRange packed) {
  std::vector<BorrowedWeights> pinned;
  if (!find_borrowed_) return pinned;
  for (BorrowedWeights& weights : find_borrowed_(content)) {
    const FlatRange needed = Overlap(RangeOf(weights), content);
    const FlatRange to_pack = Overlap(packed, needed);
    const bool is_pinned = to_pack != needed && pins_.Pin(weights);
    const FlatRange copied = is_pinned ? to_pack : needed;
    std::ranges::copy(weights.values.subspan(copied.begin - weights.begin, copied.size()),
                      host().data() + copied.begin);
    if (is_pinned) pinned.push_back(std::move(weights));
  }
  return pinned;
}

void WeightBroadcast::SendWhole(FlatRange whole, FlatRange content,
                                absl::Span<const BorrowedWeights> pinned) {
  if (whole.size() == 0) return;
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    float* const buffer = buffers_.gpus()[gpu];
    const FlatRange part = Overlap(buckets_.Part(whole, gpu), content);
    int64_t next = part.begin;
    for (const BorrowedWeights& weights : pinned) {
      const FlatRange range = Overlap(RangeOf(weights), part);
      if (range.size() == 0) continue;
      CopyIn(gpu, host().data() + next, buffer, {next, range.begin});
      CopyIn(gpu, &weights.values[range.begin - weights.begin], buffer, range);
      next = range.end;
    }
    CopyIn(gpu, host().data() + next, buffer, {next, part.end});
  }
  streams_.AllGather(buffers_.gpus(), whole);
}

void WeightBroadcast::SendPacked(int bucket, FlatRange range) {
  const int64_t used = packer_.CountUsed(range);
  if (used == 0) return;
  streams_.transfer(0).Run([&]() -> absl::Status {
    if (packed_[bucket] != nullptr) return absl::OkStatus();
    const size_t bytes = buckets_.Content(bucket).size() * sizeof(float);
    ASSIGN_OR_RETURN(packed_[bucket], streams_.transfer(0).AllocatePinned(bytes));
    return absl::OkStatus();
  });
  if (!streams_.Check().ok()) return;
  auto* const packed = reinterpret_cast<float*>(packed_[bucket].get());
  packer_.PackOnHost(range, host().data() + range.begin, packed);
  const FlatRange whole = {0, buckets_.Padded(used)};
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    const FlatRange part = Overlap(buckets_.Part(whole, gpu), {0, used});
    CopyIn(gpu, packed + part.begin, packer_.buffers()[gpu], part);
  }
  streams_.AllGather(packer_.buffers(), whole);
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    packer_.Unpack(gpu, range, buffers_.gpus()[gpu] + range.begin);
  }
}

void WeightBroadcast::CopyIn(int gpu, const float* from, float* buffer, FlatRange range) {
  if (range.size() == 0) return;
  streams_.transfer(gpu).Copy("copying the weights to the GPU", from, range.size() * sizeof(float),
                              cudaMemcpyHostToDevice, buffer + range.begin);
}

}  // namespace shoal::cuda
