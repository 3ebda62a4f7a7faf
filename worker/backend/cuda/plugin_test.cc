// Loads the real plug-in, with NVIDIA's libraries. On a machine with a GPU this runs the check that
// a worker makes at start; on any other it shows only that the plug-in loads and says why not.
#include <dlfcn.h>

#include <cstdlib>
#include <iostream>

#include "common/config/config.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "worker/backend/device_choice.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal::cuda {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

// This test comes first, because a library stays loaded.
TEST(PluginTest, LoadsCudnnOnlyWhenAskedForIt) {
  setenv("SHOAL_CUDA_PLUGIN", "worker/backend/cuda/libshoal_cuda.so", /*replace=*/1);
  const CudaPlugin* plugin = LoadCudaPlugin().value();
  EXPECT_EQ(dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), nullptr);
  EXPECT_THAT(plugin->list_libraries().at("cuDNN"), testing::StartsWith("9."));
}

TEST(PluginTest, PassesTheSelfCheckOrSaysWhyThereIsNoGpu) {
  setenv("SHOAL_CUDA_PLUGIN", "worker/backend/cuda/libshoal_cuda.so", /*replace=*/1);
  const DeviceChoice choice = ChooseDevice({}).value();
  std::cout << choice.reason << "\n";
  if (choice.kind == DeviceKind::kCuda) {
    EXPECT_EQ(OpenDevices(choice, ChoosePrecision({}, choice).value(), 1).status(),
              absl::OkStatus());
  } else {
    EXPECT_THAT(choice.reason,
                AnyOf("no NVIDIA driver was found", "no GPU is visible", HasSubstr("is too old")));
  }
}

}  // namespace
}  // namespace shoal::cuda
