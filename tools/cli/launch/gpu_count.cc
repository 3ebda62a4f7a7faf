#include "tools/cli/launch/gpu_count.h"

#include <dlfcn.h>

namespace shoal::cli {

int CountGpus() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return 0;
  // As cuda.h declares them; a result of 0 is success.
  auto* initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  auto* get_count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  if (initialize == nullptr || get_count == nullptr || initialize(0) != 0) return 0;
  int count = 0;
  return get_count(&count) == 0 ? count : 0;
}

}  // namespace shoal::cli
