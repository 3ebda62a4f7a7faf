#include "worker/backend/cuda/stopwatch.h"

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"

namespace shoal::cuda {
namespace {

// Returns null after a failure, which the stream records.
Event MakeTimedEvent(Stream& stream) {
  cudaEvent_t event = nullptr;
  stream.Run([&] { return CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventDefault); });
  return {event, cudaEventDestroy};
}

}  // namespace

absl::StatusOr<absl::Duration> TimeOnGpu(Stream& stream, absl::FunctionRef<void()> queue) {
  const Event start = MakeTimedEvent(stream);
  const Event end = MakeTimedEvent(stream);
  stream.RecordEvent(start);
  RETURN_IF_ERROR(stream.status());
  queue();
  stream.RecordEvent(end);
  RETURN_IF_ERROR(stream.WaitFor(end));
  float milliseconds = 0;
  RETURN_IF_ERROR(CUDA_CALL(cudaEventElapsedTime, &milliseconds, start.get(), end.get()));
  return absl::Milliseconds(milliseconds);
}

}  // namespace shoal::cuda
