#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/installation.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal {
namespace {

absl::StatusOr<std::string> FindPlugin() {
  if (const char* named = std::getenv("SHOAL_CUDA_PLUGIN"); named != nullptr && *named != '\0') {
    if (!PathExists(named)) {
      return absl::NotFoundError(
          absl::StrCat("SHOAL_CUDA_PLUGIN names ", Printable(named), ", which does not exist"));
    }
    // dlopen would search the library path for a name with no slash.
    return absl::StrContains(named, '/') ? named : absl::StrCat("./", named);
  }
  // The driver is looked for first, because the plug-in brings in a gigabyte of libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return absl::NotFoundError("no NVIDIA driver was found");
  }
  std::string path = InstalledPath("lib/libshoal_cuda.so");
  if (!PathExists(path)) {
    return absl::NotFoundError(
        absl::StrCat("the CUDA plug-in ", Printable(path),
                     " was not built; it needs a CUDA 13 toolkit with cuDNN and NCCL"));
  }
  return path;
}

// `error` is dlerror's text, which starts with the name of the file at fault.
absl::Status ExplainLoadFailure(std::string_view path, std::string_view error) {
  const size_t missing = error.find(": cannot open shared object file");
  if (missing != std::string_view::npos && error.substr(0, missing) != path) {
    return absl::NotFoundError(absl::StrCat("the library ", Printable(error.substr(0, missing)),
                                            " is missing; install it or add its folder to "
                                            "LD_LIBRARY_PATH"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the CUDA plug-in cannot be loaded: ", Printable(error)));
}

}  // namespace

absl::StatusOr<const CudaPlugin*> LoadCudaPlugin() {
  ASSIGN_OR_RETURN(const std::string path, FindPlugin());
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return ExplainLoadFailure(path, dlerror());
  auto* entry = reinterpret_cast<decltype(&ShoalCudaPlugin)>(dlsym(library, "ShoalCudaPlugin"));
  const CudaPlugin* plugin = entry == nullptr ? nullptr : entry(kCudaPluginVersion);
  if (plugin == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat(Printable(path), " is not the CUDA plug-in of this version of Shoal"));
  }
  return plugin;
}

}  // namespace shoal
