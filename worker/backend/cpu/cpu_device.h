// The Device that runs on the host's cores, with oneDNN and Highway.
#ifndef WORKER_BACKEND_CPU_CPU_DEVICE_H_
#define WORKER_BACKEND_CPU_CPU_DEVICE_H_

#include <cstdint>
#include <memory>

#include "models/device.h"
#include "models/device_group.h"

namespace shoal {

// Operations finish before they return, and use `threads` threads, the caller's included.
std::unique_ptr<Device> MakeCpuDevice(int threads);

// A group of one such device.
std::unique_ptr<DeviceGroup> MakeCpuDeviceGroup(int threads);

// A group whose results do not depend on `threads`, as those of oneDNN on several threads do: one
// single-threaded device for each thread, up to `max_devices`. They run side by side and share the
// weights, but each has a gradient of its own.
std::unique_ptr<DeviceGroup> MakeDeterministicCpuDeviceGroup(int threads, int64_t max_devices);

}  // namespace shoal

#endif  // WORKER_BACKEND_CPU_CPU_DEVICE_H_
