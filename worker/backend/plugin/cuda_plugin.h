// What the CUDA plug-in exports. Only the plug-in links NVIDIA's libraries, so the programs start
// on machines that have none. C++ types cross this boundary: both sides come from one build.
#ifndef WORKER_BACKEND_PLUGIN_CUDA_PLUGIN_H_
#define WORKER_BACKEND_PLUGIN_CUDA_PLUGIN_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/tensors/precision.h"
#include "models/device_group.h"
#include "worker/backend/plugin/timed_device.h"

namespace shoal {

// Rises with every change to this file, Device, DeviceGroup, FixedPointSum, ShardHost,
// ShardStore or TimedDevice.
inline constexpr int kCudaPluginVersion = 5;

struct Gpu {
  std::string name;
  std::string capability;  // "9.0"
  int64_t memory_bytes = 0;
  bool has_bf16_and_tf32 = false;
  std::string obstacle;  // Why the GPU cannot be used; empty if it can.

  // An emulated GPU is too slow for tensors of real size, and its times are made up.
  bool is_emulated() const { return name.starts_with("Emulated"); }

  bool Has(Precision precision) const {
    return has_bf16_and_tf32 || precision == Precision::kFp32 || precision == Precision::kFp16;
  }
};

using LibraryVersions = std::map<std::string, std::string>;  // From library name to version.

struct CudaPlugin {
  // Lists the GPUs by CUDA ordinal without opening any. Fails with the reason if there is none.
  absl::StatusOr<std::vector<Gpu>> (*list_gpus)();
  LibraryVersions (*list_libraries)();
  // Each of the GPUs must have the precision. Unless they are `deterministic`, they time several
  // algorithms for a large product and keep the fastest, so their last bits vary by run.
  absl::StatusOr<std::unique_ptr<DeviceGroup>> (*open)(const std::vector<int>& ordinals,
                                                       Precision precision, bool deterministic);
  absl::StatusOr<std::unique_ptr<TimedDevice>> (*open_timed)(int ordinal, Precision precision);
};

// The only exported symbol. Null unless `version` is the plug-in's own kCudaPluginVersion.
extern "C" const CudaPlugin* ShoalCudaPlugin(int version);

// Loads $SHOAL_CUDA_PLUGIN, or else ../lib/libshoal_cuda.so from the executable, for the life of
// the process. A failure's message is the reason to show to the user. The programs define this.
absl::StatusOr<const CudaPlugin*> LoadCudaPlugin();

}  // namespace shoal

#endif  // WORKER_BACKEND_PLUGIN_CUDA_PLUGIN_H_
