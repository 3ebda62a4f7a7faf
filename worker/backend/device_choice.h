// Chooses between the CPU and the GPUs, and says why.
#ifndef WORKER_BACKEND_DEVICE_CHOICE_H_
#define WORKER_BACKEND_DEVICE_CHOICE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/cluster_config.h"
#include "common/config/model_config.h"
#include "common/tensors/precision.h"
#include "models/device_group.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal {

struct Config;

struct DeviceRequest {
  DeviceKind kind = DeviceKind::kAuto;
  std::vector<int> gpus;  // CUDA ordinals; empty for all.
};

// Reads "auto", "cpu", "cuda" or "cuda:0,1".
absl::StatusOr<DeviceRequest> ParseDeviceRequest(std::string_view text);

struct DeviceChoice {
  DeviceKind kind = DeviceKind::kCpu;  // Never kAuto.
  std::vector<int> gpus;               // Not empty for kCuda.
  std::string reason;                  // Why it was chosen: "no NVIDIA driver was found".
  std::vector<Gpu> details;            // One for each of `gpus`.
};

// Looks at the machine without taking a GPU. Asking for a GPU that is not there is InvalidArgument.
// The CUDA plug-in is $SHOAL_CUDA_PLUGIN, or else ../lib/libshoal_cuda.so from the executable, and
// is not loaded if the CPU was asked for.
absl::StatusOr<DeviceChoice> ChooseDevice(const DeviceRequest& request);

// Returns train.precision, or what `auto` means for the chosen devices. Fails with InvalidArgument
// if a device lacks that precision.
absl::StatusOr<Precision> ChoosePrecision(const Config& config, const DeviceChoice& choice);

// Describes what decides the last bits of the choice's arithmetic. GPUs of several models are
// InvalidArgument in a deterministic training job, since any of them may get any micro-batch.
absl::StatusOr<std::string> DescribeKernels(const Config& config, const DeviceChoice& choice);

// Opens what was chosen. Each GPU must first give the CPU's results on small tensors, in the
// operations that models of this `input` use; kUnknown stands for all models. A deterministic job
// gives the number of micro-batches in its largest step, and gets devices whose results do not
// depend on `cpu_threads`.
absl::StatusOr<std::unique_ptr<DeviceGroup>> OpenDevices(
    const DeviceChoice& choice, Precision precision, int cpu_threads,
    std::optional<int64_t> deterministic_micro_batches = std::nullopt,
    Modality input = Modality::kUnknown);

}  // namespace shoal

#endif  // WORKER_BACKEND_DEVICE_CHOICE_H_
