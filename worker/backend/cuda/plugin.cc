#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/timed_gpu.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal::cuda {
namespace {

// The oldest compute capability that tools/build/cuda.bzl compiles for.
constexpr int kMinMajor = 7;
constexpr int kMinMinor = 5;

absl::Status ExplainDriver() {
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
    return absl::NotFoundError("no NVIDIA driver was found");
  }
  return absl::FailedPreconditionError(
      absl::StrFormat("the NVIDIA driver is too old: it supports CUDA %d.%d, and Shoal needs %d",
                      version / 1000, version % 1000 / 10, CUDART_VERSION / 1000));
}

absl::StatusOr<std::vector<Gpu>> ListGpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary) return ExplainDriver();
  if (error != cudaErrorNoDevice) RETURN_IF_ERROR(ToStatus(error, "starting CUDA"));
  if (count == 0) return absl::NotFoundError("no GPU is visible");

  std::vector<Gpu> gpus(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties = {};
    RETURN_IF_ERROR(CUDA_CALL(cudaGetDeviceProperties, &properties, ordinal));
    gpus[ordinal] = {.name = properties.name,
                     .capability = absl::StrFormat("%d.%d", properties.major, properties.minor),
                     .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
                     .has_bf16_and_tf32 = properties.major >= 8};
    if (std::pair(properties.major, properties.minor) < std::pair(kMinMajor, kMinMinor)) {
      gpus[ordinal].obstacle =
          absl::StrFormat("is too old: it has compute capability %d.%d, and Shoal needs %d.%d",
                          properties.major, properties.minor, kMinMajor, kMinMinor);
    }
  }
  return gpus;
}

absl::StatusOr<std::unique_ptr<DeviceGroup>> Open(const std::vector<int>& ordinals,
                                                  Precision precision, bool deterministic) {
  return MakeDeviceGroup(ordinals, precision, kGpuTimeout, deterministic);
}

// NVIDIA writes a version as one number, in which the major and the minor count so much.
std::string Dotted(size_t version, size_t major, size_t minor) {
  return absl::StrFormat("%d.%d.%d", version / major, version % major / minor, version % minor);
}

LibraryVersions ListLibraries() {
  int driver = 0;
  int runtime = 0;
  int nccl = 0;
  cudaDriverGetVersion(&driver);
  cudaRuntimeGetVersion(&runtime);
  ncclGetVersion(&nccl);
  const size_t cudnn = cudnnGetVersion();
  LibraryVersions versions = {{"cuBLASLt", Dotted(cublasLtGetVersion(), 10000, 100)},
                              {"cuDNN", cudnn == 0 ? "not found" : Dotted(cudnn, 10000, 100)},
                              {"NCCL", Dotted(nccl, 10000, 100)}};
  if (runtime > 0) versions["CUDA runtime"] = Dotted(runtime, 1000, 10);
  if (driver > 0) versions["CUDA driver"] = Dotted(driver, 1000, 10);
  return versions;
}

}  // namespace

extern "C" const CudaPlugin* ShoalCudaPlugin(int version) {
  static constexpr CudaPlugin kPlugin = {.list_gpus = ListGpus,
                                         .list_libraries = ListLibraries,
                                         .open = Open,
                                         .open_timed = MakeTimedDevice};
  return version == kCudaPluginVersion ? &kPlugin : nullptr;
}

}  // namespace shoal::cuda
