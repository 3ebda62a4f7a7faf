#include "worker/backend/cuda/gradient_sum.h"

#include <algorithm>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {

absl::StatusOr<std::unique_ptr<GradientSum>> GradientSum::Create(GpuStreams& streams, int64_t count,
                                                                 FlatRange summed,
                                                                 Owned<std::byte> host) {
  ASSIGN_OR_RETURN(FlatBuffers buffers, FlatBuffers::Allocate(streams, count, std::move(host)));
  std::unique_ptr<GradientSum> sum(new GradientSum(streams, std::move(buffers), summed));
  for (int gpu = 0; gpu < streams.size(); ++gpu) {
    GpuState& state = sum->gpus_.emplace_back();
    for (int bucket = 0; bucket < sum->buckets_.size(); ++bucket) {
      ASSIGN_OR_RETURN(state.written.emplace_back(), streams.compute(gpu).MakeEvent());
      ASSIGN_OR_RETURN(state.copied.emplace_back(), streams.transfer(gpu).MakeEvent());
    }
  }
  return sum;
}

void GradientSum::Begin(Flow& host, absl::Span<const FlatRange> unused) {
  host_ = &host;
  unused_ = unused;
  first_handed_over_ = buckets_.size();
  for (GpuState& state : gpus_) state.first_released = buckets_.size();
}

void GradientSum::Release(int gpu, int64_t begin) {
  GpuState& state = gpus_[gpu];
  while (state.first_released > 0 && buckets_.Content(state.first_released - 1).begin >= begin) {
    streams_.compute(gpu).RecordEvent(state.written[--state.first_released]);
  }
}

// The host queues passes far faster than GPUs run them, so it gets here while they still have the
// last one before them.
absl::Status GradientSum::BeginSum(float factor) {
  const int first_early =
      std::ranges::min_element(gpus_, {}, &GpuState::first_released)->first_released;
  for (int gpu = 0; gpu < streams_.size(); ++gpu) Release(gpu, 0);
  packer_.Begin(unused_);
  for (int bucket = buckets_.size() - 1; bucket >= 0; --bucket) Queue(bucket, factor);
  while (first_handed_over_ > first_early && !PassesHaveEnded()) RETURN_IF_ERROR(HandOver());
  for (int gpu = 0; gpu < streams_.size(); ++gpu) RETURN_IF_ERROR(streams_.compute(gpu).Wait());
  return absl::OkStatus();
}

absl::Status GradientSum::FinishSum() {
  while (first_handed_over_ > 0) RETURN_IF_ERROR(HandOver());
  return absl::OkStatus();
}

void GradientSum::Queue(int bucket, float factor) {
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    streams_.transfer(gpu).QueueWait(gpus_[gpu].written[bucket]);
  }
  const auto [before, packed, after] = packer_.Cut(bucket);
  float* const host = buffers_.host().data();
  for (const FlatRange& whole : {before, after}) {
    SumAndCopy(buffers_.gpus(), whole, buckets_.Content(bucket), factor, host);
  }
  if (const int64_t used = packer_.CountUsed(packed); used > 0) {
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      packer_.Pack(gpu, packed, gradient(gpu) + packed.begin);
    }
    SumAndCopy(packer_.buffers(), {0, buckets_.Padded(used)}, {0, used}, factor,
               host + packed.end - used);
  }
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    streams_.transfer(gpu).RecordEvent(gpus_[gpu].copied[bucket]);
  }
}

void GradientSum::SumAndCopy(absl::Span<float* const> buffers, FlatRange whole, FlatRange wanted,
                             float factor, float* host) {
  if (whole.size() == 0) return;
  streams_.ReduceScatter(buffers, whole);
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    const FlatRange part = Overlap(buckets_.Part(whole, gpu), wanted);
    if (part.size() == 0) continue;
    Stream& stream = streams_.transfer(gpu);
    float* const sums = buffers[gpu] + part.begin;
    if (factor != 1) {
      stream.Queue("removing the loss scale", kernels::Scale, part.size(), factor, sums);
    }
    stream.Copy("copying the gradient from the GPU", sums, part.size() * sizeof(float),
                cudaMemcpyDeviceToHost, host + part.begin);
  }
}

bool GradientSum::PassesHaveEnded() {
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    if (!streams_.compute(gpu).IsIdle()) return false;
  }
  return true;
}

absl::Status GradientSum::HandOver() {
  const int bucket = --first_handed_over_;
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    RETURN_IF_ERROR(streams_.transfer(gpu).WaitFor(gpus_[gpu].copied[bucket]));
  }
  // A stream that has failed queues nothing, so the copy may be of anything. Shards keep what is
  // pushed, even if this worker then leaves.
  RETURN_IF_ERROR(streams_.Check());
  const FlatRange packed = packer_.Cut(bucket).packed;
  packer_.UnpackOnHost(packed, buffers_.host().data() + packed.begin);
  host_->Release(buckets_.Content(bucket).begin);
  return absl::OkStatus();
}

}  // namespace shoal::cuda
