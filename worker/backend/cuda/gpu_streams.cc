#include "worker/backend/cuda/gpu_streams.h"

#include <algorithm>

#include "common/base/status_macros.h"

namespace shoal::cuda {

absl::StatusOr<std::unique_ptr<GpuStreams>> GpuStreams::Create(const std::vector<int>& ordinals,
                                                               absl::Duration timeout) {
  std::unique_ptr<GpuStreams> all(new GpuStreams(ordinals, timeout));
  RETURN_IF_ERROR(all->AddStreamToEachGpu(Stream::Priority::kNormal));
  RETURN_IF_ERROR(all->AddStreamToEachGpu(Stream::Priority::kUrgent));
  if (ordinals.size() > 1) {
    ASSIGN_OR_RETURN(all->communicator_, Communicator::Create(ordinals, timeout));
  }
  return all;
}

absl::StatusOr<std::unique_ptr<GpuStreams>> GpuStreams::CreateForStore(const GpuStreams& worker) {
  std::unique_ptr<GpuStreams> all(new GpuStreams(worker.ordinals_, worker.timeout_));
  all->stuck_ = worker.stuck_;
  RETURN_IF_ERROR(all->AddStreamToEachGpu(Stream::Priority::kUrgent));
  return all;
}

absl::Status GpuStreams::AddStreamToEachGpu(Stream::Priority priority) {
  for (const int ordinal : ordinals_) {
    ASSIGN_OR_RETURN(streams_.emplace_back(), Stream::Create(ordinal, timeout_, priority));
    ASSIGN_OR_RETURN(ends_.emplace_back(), streams_.back()->MakeEvent());
    streams_.back()->set_watch([this] { return Watch(); });
  }
  return absl::OkStatus();
}

void GpuStreams::ReduceScatter(Communicator::Buffers<float> buffers, FlatRange range) {
  Collect(size(),
          [&](auto streams) { return communicator_->ReduceScatter(streams, buffers, range); });
}

void GpuStreams::AllGather(Communicator::Buffers<float> buffers, FlatRange range) {
  Collect(size(), [&](auto streams) { return communicator_->AllGather(streams, buffers, range); });
}

void GpuStreams::SumIntoFirst(Communicator::Buffers<int64_t> buffers, int64_t count) {
  Reduce(buffers, {0, count}, /*root=*/0);
}

void GpuStreams::Reduce(Communicator::Buffers<int64_t> buffers, FlatRange range, int root) {
  Collect(0, [&](auto streams) { return communicator_->Reduce(streams, buffers, range, root); });
}

void GpuStreams::Reduce(Communicator::Buffers<float> buffers, FlatRange range, int root) {
  Collect(size(),
          [&](auto streams) { return communicator_->Reduce(streams, buffers, range, root); });
}

void GpuStreams::Broadcast(const float* from, int root, Communicator::Buffers<float> buffers,
                           FlatRange range) {
  Collect(size(), [&](auto streams) {
    return communicator_->Broadcast(streams, from, root, buffers, range);
  });
}

void GpuStreams::Join() {
  for (size_t other = 1; other < streams_.size(); ++other) {
    streams_[other]->RecordEvent(ends_[other]);
    compute(0).QueueWait(ends_[other]);
  }
}

void GpuStreams::Collect(int first_stream,
                         absl::FunctionRef<absl::Status(Communicator::Streams)> queue) {
  // The others would wait for ever for a GPU that has failed.
  if (!Check().ok() || communicator_ == nullptr) return;
  std::vector<cudaStream_t> handles(size());
  for (int gpu = 0; gpu < size(); ++gpu) handles[gpu] = streams_[first_stream + gpu]->handle();
  compute(0).Record(queue(handles));
  Check().IgnoreError();
}

absl::Status GpuStreams::Check() {
  absl::Status status;
  for (const auto& stream : streams_) status.Update(stream->status());
  if (communicator_ != nullptr) status.Update(communicator_->AsyncError());
  if (status.ok()) return status;
  for (const auto& stream : streams_) stream->Record(status);
  if (communicator_ != nullptr) communicator_->Abort();
  return status;
}

absl::Status GpuStreams::Watch() {
  for (const auto& stream : streams_) stream->IsIdle();
  return Check();
}

absl::Status GpuStreams::Wait() {
  for (const auto& stream : streams_) {
    if (!Check().ok()) break;
    stream->Wait().IgnoreError();
  }
  return Check();
}

void GpuStreams::Drain() {
  const auto stops = [](const auto& stream) { return stream->Drain(); };
  if (!*stuck_ && (Wait().ok() || std::ranges::all_of(streams_, stops))) return;
  *stuck_ = true;
  for (const auto& stream : streams_) stream->Abandon();
}

}  // namespace shoal::cuda
