#include "worker/backend/cuda/weight_broadcast.h"

#include "common/base/status_macros.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {

absl::StatusOr<std::unique_ptr<WeightBroadcast>> WeightBroadcast::Create(GpuStreams& streams,
                                                                         int64_t count,
                                                                         Dtype dtype) {
  ASSIGN_OR_RETURN(FlatBuffers buffers, FlatBuffers::Allocate(streams, count));
  std::unique_ptr<WeightBroadcast> broadcast(
      new WeightBroadcast(streams, std::move(buffers), dtype));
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

void WeightBroadcast::Begin(Flow& host, FlatRange changed) {
  host_ = &host;
  for (GpuState& state : gpus_) state.awaited = 0;
  for (int bucket = 0; bucket < buckets_.size(); ++bucket) {
    const FlatRange content = buckets_.Content(bucket);
    if (content.begin < changed.end && changed.begin < content.end) stale_[bucket] = true;
  }
}

void WeightBroadcast::Await(int gpu, int64_t end) {
  GpuState& state = gpus_[gpu];
  for (int& bucket = state.awaited;
       bucket < buckets_.size() && buckets_.Content(bucket).begin < end; ++bucket) {
    if (stale_[bucket]) Send(bucket);
    streams_.compute(gpu).QueueWait(state.arrived[bucket]);
  }
}

void WeightBroadcast::Send(int bucket) {
  const FlatRange content = buckets_.Content(bucket);
  host_->AwaitWeights(content);
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    const FlatRange part = buckets_.Part(bucket, gpu);
    if (part.size() == 0) continue;
    streams_.transfer(gpu).Copy("copying the weights to the GPU", host().data() + part.begin,
                                part.size() * sizeof(float), cudaMemcpyHostToDevice,
                                buffers_.gpus()[gpu] + part.begin);
  }
  streams_.AllGather(buffers_.gpus(), buckets_.Whole(bucket));
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    Stream& stream = streams_.transfer(gpu);
    if (dtype_ != Dtype::kFp32) {
      stream.Queue("rounding the weights", kernels::Convert, content.size(),
                   weights(gpu) + content.begin,
                   Values(gpus_[gpu].rounded.get(), dtype_) + content.begin);
    }
    stream.RecordEvent(gpus_[gpu].arrived[bucket]);
  }
  stale_[bucket] = false;
}

}  // namespace shoal::cuda
