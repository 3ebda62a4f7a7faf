#ifndef WORKER_BACKEND_PLUGIN_TIMED_DEVICE_H_
#define WORKER_BACKEND_PLUGIN_TIMED_DEVICE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "models/device.h"

namespace shoal {

// One GPU, and a clock that runs on it.
class TimedDevice {
 public:
  virtual ~TimedDevice() = default;

  virtual Device& device() = 0;

  // Waits for the operations that `queue` calls on device(), and returns the time from the start of
  // the first to the end of the last.
  virtual absl::StatusOr<double> Seconds(absl::FunctionRef<void()> queue) = 0;
};

}  // namespace shoal

#endif  // WORKER_BACKEND_PLUGIN_TIMED_DEVICE_H_
