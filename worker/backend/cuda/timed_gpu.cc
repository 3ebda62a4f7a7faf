#include "worker/backend/cuda/timed_gpu.h"

#include "common/base/status_macros.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/stopwatch.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {
namespace {

class TimedGpu final : public TimedDevice {
 public:
  absl::Status Open(int ordinal, Precision precision) {
    ASSIGN_OR_RETURN(stream_, Stream::Create(ordinal, kGpuTimeout));
    ASSIGN_OR_RETURN(device_, MakeDevice(*stream_, precision, /*deterministic=*/false));
    return absl::OkStatus();
  }

  Device& device() override { return *device_; }

  absl::StatusOr<double> Seconds(absl::FunctionRef<void()> queue) override {
    ASSIGN_OR_RETURN(const absl::Duration time, TimeOnGpu(*stream_, queue));
    return absl::ToDoubleSeconds(time);
  }

 private:
  std::unique_ptr<Stream> stream_;  // Declared first, so that it outlives the rest.
  std::unique_ptr<Device> device_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TimedDevice>> MakeTimedDevice(int ordinal, Precision precision) {
  auto gpu = std::make_unique<TimedGpu>();
  RETURN_IF_ERROR(gpu->Open(ordinal, precision));
  return gpu;
}

}  // namespace shoal::cuda
