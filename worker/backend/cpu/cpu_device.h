// The Device that runs on the host's cores, with oneDNN and Highway.
#ifndef WORKER_BACKEND_CPU_CPU_DEVICE_H_
#define WORKER_BACKEND_CPU_CPU_DEVICE_H_

#include <cstdint>
#include <memory>

#include "models/device.h"
#include "models/device_group.h"

namespace shoal::cpu {

// Operations finish before they return, and use `threads` threads, the caller's included.
std::unique_ptr<Device> MakeDevice(int threads);

// Makes a group of one such device.
std::unique_ptr<DeviceGroup> MakeDeviceGroup(int threads);

// Makes a group whose results do not depend on `threads`, as those of oneDNN on several threads do:
// one single-threaded device for each thread, up to `max_devices`. They run side by side and share
// the weights, but each has a gradient of its own.
std::unique_ptr<DeviceGroup> MakeDeterministicDeviceGroup(int threads, int64_t max_devices);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_CPU_DEVICE_H_
