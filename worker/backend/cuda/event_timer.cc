#include "worker/backend/cuda/event_timer.h"

#include "common/base/status_macros.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {
namespace {

class EventTimer final : public TimedDevice {
 public:
  absl::Status Open(int ordinal, Precision precision) {
    ASSIGN_OR_RETURN(stream_, Stream::Create(ordinal, kGpuTimeout));
    for (Event* event : {&start_, &end_}) {
      cudaEvent_t handle = nullptr;
      RETURN_IF_ERROR(CUDA_CALL(cudaEventCreateWithFlags, &handle, cudaEventDefault));
      *event = Event(handle, cudaEventDestroy);
    }
    ASSIGN_OR_RETURN(device_, MakeDevice(*stream_, precision, /*deterministic=*/false));
    return absl::OkStatus();
  }

  Device& device() override { return *device_; }

  absl::StatusOr<double> Seconds(absl::FunctionRef<void()> queue) override {
    stream_->RecordEvent(start_);
    queue();
    stream_->RecordEvent(end_);
    RETURN_IF_ERROR(device_->Synchronize());
    float milliseconds = 0;
    RETURN_IF_ERROR(CUDA_CALL(cudaEventElapsedTime, &milliseconds, start_.get(), end_.get()));
    return milliseconds / 1e3;
  }

 private:
  std::unique_ptr<Stream> stream_;  // Declared first, so that it outlives the rest.
  Event start_;
  Event end_;
  std::unique_ptr<Device> device_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TimedDevice>> MakeTimedDevice(int ordinal, Precision precision) {
  auto timer = std::make_unique<EventTimer>();
  RETURN_IF_ERROR(timer->Open(ordinal, precision));
  return timer;
}

}  // namespace shoal::cuda
