// Chooses and opens devices as a worker does: through a plug-in that is loaded at run time.
#include <string>
#include <string_view>
#include <thread>

#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/config/config.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/device_choice.h"

namespace shoal {
namespace {

using emulator::ScopedVariable;
using emulator::WithFault;
using emulator::WithGpus;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kEmulatedPlugin[] = "tests/cuda_emulator/libshoal_cuda_emulated.so";

absl::StatusOr<DeviceChoice> Choose(std::string_view text) {
  return ChooseDevice(ParseDeviceRequest(text).value());
}

void ExpectNoGpu(const std::string& reason) {
  const DeviceChoice choice = Choose("auto").value();
  EXPECT_EQ(choice.kind, DeviceKind::kCpu);
  EXPECT_EQ(choice.reason, reason);
  EXPECT_EQ(Choose("cuda").status(),
            absl::InvalidArgumentError("device cuda was asked for, but " + reason));
}

class PluginTest : public testing::Test {
  const ScopedVariable plugin_{"SHOAL_CUDA_PLUGIN", kEmulatedPlugin};
};

TEST_F(PluginTest, OpensAllGpusOnAnyThread) {
  const auto gpus = WithGpus(2);
  const DeviceChoice choice = Choose("auto").value();
  EXPECT_EQ(choice.kind, DeviceKind::kCuda);
  EXPECT_EQ(choice.reason, "found Emulated GPU (cuda:0), Emulated GPU (cuda:1)");
  const auto open = [&] {
    const auto group = OpenDevices(choice, Precision::kBf16, 1);
    ASSERT_EQ(group.status(), absl::OkStatus());
    ASSERT_EQ((*group)->size(), 2);
    EXPECT_EQ((*group)->device(1).Description(), "Emulated GPU (cuda:1)");
  };
  open();
  std::thread(open).join();
}

TEST_F(PluginTest, TakesTheGpusThatWereNamed) {
  const auto gpus = WithGpus(3);
  EXPECT_THAT(Choose("cuda:2,0").value().gpus, ElementsAre(2, 0));
  EXPECT_EQ(Choose("cuda:0,3").status(),
            absl::InvalidArgumentError("device cuda was asked for, but there is no cuda:3; this "
                                       "process sees 3 GPUs, numbered from 0"));
}

TEST_F(PluginTest, RefusesAGpuThatDiffersFromTheCpu) {
  const auto fault = WithFault(emulator::kTf32);
  EXPECT_THAT(OpenDevices(Choose("cuda").value(), Precision::kFp32, 1).status().message(),
              AllOf(HasSubstr("Emulated GPU (cuda:0) failed its check against the CPU"),
                    HasSubstr("y of LinearForward")));
}

TEST_F(PluginTest, AT4ComputesInFp16) {
  const ScopedVariable model("SHOAL_EMULATED_MODEL", "t4");
  const DeviceChoice choice = Choose("auto").value();
  ASSERT_EQ(ChoosePrecision({}, choice).value(), Precision::kFp16);
  EXPECT_EQ(OpenDevices(choice, Precision::kFp16, 1).status(), absl::OkStatus());
}

TEST_F(PluginTest, ExplainsNoGpu) {
  const auto gpus = WithGpus(0);
  ExpectNoGpu("no GPU is visible");
}

TEST_F(PluginTest, ExplainsNoDriver) {
  const auto fault = WithFault(emulator::kNoDriver);
  ExpectNoGpu("no NVIDIA driver was found");
}

TEST_F(PluginTest, ExplainsAnOldDriver) {
  const auto fault = WithFault(emulator::kOldDriver);
  ExpectNoGpu("the NVIDIA driver is too old: it supports CUDA 12.4, and Shoal needs 13");
}

TEST_F(PluginTest, PassesOverAnOldGpuUnlessItWasNamed) {
  const auto fault = WithFault(emulator::kOldGpu);
  const std::string reason =
      "Emulated GPU (cuda:0) is too old: it has compute capability 7.0, and Shoal needs 7.5";
  ExpectNoGpu(reason);
  const auto gpus = WithGpus(2);
  EXPECT_THAT(Choose("auto").value().gpus, ElementsAre(1));
  EXPECT_THAT(Choose("auto").value().reason, HasSubstr(reason));
  EXPECT_THAT(Choose("cuda:0,1").status().message(), HasSubstr(reason));
}

TEST_F(PluginTest, ExplainsAMissingLibrary) {
  const std::string path = testing::TempDir() + "needs_absent_library.so";
  const std::string bytes = absl::StrReplaceAll(ReadFile(kEmulatedPlugin, 1 << 30).value(),
                                                {{"libstdc++.so.6", "libabsent.so.6"}});
  ASSERT_EQ(WriteFileAtomically(path, bytes), absl::OkStatus());
  const ScopedVariable plugin("SHOAL_CUDA_PLUGIN", path);
  ExpectNoGpu(
      "the library libabsent.so.6 is missing; install it or add its folder to LD_LIBRARY_PATH");
}

}  // namespace
}  // namespace shoal
