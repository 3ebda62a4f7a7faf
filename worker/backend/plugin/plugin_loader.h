#ifndef WORKER_BACKEND_PLUGIN_PLUGIN_LOADER_H_
#define WORKER_BACKEND_PLUGIN_PLUGIN_LOADER_H_

#include "absl/status/statusor.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal {

// Loads $SHOAL_CUDA_PLUGIN, or else ../lib/libshoal_cuda.so from the executable, for the life of
// the process. A failure's message is the reason to show to the user.
absl::StatusOr<const CudaPlugin*> LoadCudaPlugin();

}  // namespace shoal

#endif  // WORKER_BACKEND_PLUGIN_PLUGIN_LOADER_H_
