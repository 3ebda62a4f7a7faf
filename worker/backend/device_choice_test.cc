// The tests that need no CUDA toolkit. tests/cuda_emulator/plugin_test.cc has the rest.
#include "worker/backend/device_choice.h"

#include <cstdlib>
#include <string>

#include "common/base/files.h"
#include "common/config/config.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace shoal {
namespace {

using testing::AnyOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Why `auto` takes the CPU with this as $SHOAL_CUDA_PLUGIN. `cuda` must fail for the same reason.
std::string ReasonForCpu(const std::string& plugin) {
  setenv("SHOAL_CUDA_PLUGIN", plugin.c_str(), /*replace=*/1);
  const DeviceChoice choice = ChooseDevice({}).value();
  EXPECT_EQ(choice.kind, DeviceKind::kCpu);
  EXPECT_EQ(ChooseDevice({.kind = DeviceKind::kCuda}).status(),
            absl::InvalidArgumentError("device cuda was asked for, but " + choice.reason));
  return choice.reason;
}

TEST(DeviceChoiceTest, ParsesRequests) {
  EXPECT_EQ(ParseDeviceRequest("auto").value().kind, DeviceKind::kAuto);
  EXPECT_EQ(ParseDeviceRequest("cpu").value().kind, DeviceKind::kCpu);
  EXPECT_THAT(ParseDeviceRequest("cuda").value().gpus, IsEmpty());
  const DeviceRequest request = ParseDeviceRequest("cuda:3,0").value();
  EXPECT_EQ(request.kind, DeviceKind::kCuda);
  EXPECT_THAT(request.gpus, ElementsAre(3, 0));
}

TEST(DeviceChoiceTest, RefusesMalformedRequests) {
  for (const char* text : {"", "gpu", "cpu:0", "cuda0", "cuda:", "cuda:0,", "cuda:-1", "cuda:a",
                           "cuda:99999999999", "cuda:1,1"}) {
    EXPECT_EQ(ParseDeviceRequest(text).status().code(), absl::StatusCode::kInvalidArgument) << text;
  }
}

TEST(DeviceChoiceTest, NamesTheInstructionSetsOfTheCpu) {
  EXPECT_THAT(DescribeKernels({}, {}).value(),
              testing::MatchesRegex("Highway for [A-Z0-9_]+, oneDNN [0-9.]+ for [a-z0-9_]+"));
}

TEST(DeviceChoiceTest, RefusesGpusOfSeveralModelsForEqualBits) {
  const DeviceChoice choice = {.kind = DeviceKind::kCuda, .details = {{"Tesla T4"}, {"NVIDIA L4"}}};
  EXPECT_THAT(DescribeKernels({.train = {.deterministic = true}}, choice).status().message(),
              HasSubstr("one model, but this worker has NVIDIA L4 and Tesla T4"));
}

TEST(DeviceChoiceTest, OpensTheCpu) {
  const DeviceChoice choice = ChooseDevice({.kind = DeviceKind::kCpu}).value();
  EXPECT_EQ(choice.kind, DeviceKind::kCpu);
  EXPECT_EQ(OpenDevices(choice, Precision::kFp32, 1).value()->size(), 1);
}

TEST(DeviceChoiceTest, AutoIsTheFastestPrecisionThatAllDevicesHave) {
  const Gpu t4 = {.name = "T4", .capability = "7.5"};
  const Gpu h100 = {.name = "H100", .capability = "9.0", .has_bf16_and_tf32 = true};
  const DeviceChoice cpu = {.reason = "no GPU is visible"};
  const DeviceChoice mixed = {DeviceKind::kCuda, {0, 3}, "", {h100, t4}};
  Config config;
  EXPECT_EQ(ChoosePrecision(config, cpu).value(), Precision::kFp32);
  EXPECT_EQ(ChoosePrecision(config, {DeviceKind::kCuda, {0}, "", {h100}}).value(),
            Precision::kBf16);
  EXPECT_EQ(ChoosePrecision(config, mixed).value(), Precision::kFp16);

  config.train.precision = Precision::kTf32;
  EXPECT_EQ(
      ChoosePrecision(config, mixed).status(),
      absl::InvalidArgumentError("train.precision is tf32, which needs compute capability 8.0, but "
                                 "T4 (cuda:3) has 7.5; it computes in fp16 or fp32"));
  EXPECT_EQ(ChoosePrecision(config, cpu).status(),
            absl::InvalidArgumentError("train.precision is tf32, which needs a GPU, but no GPU is "
                                       "visible; the CPU computes in fp32"));
}

TEST(DeviceChoiceTest, ExplainsAPluginThatIsAbsent) {
  EXPECT_THAT(ReasonForCpu(""), AnyOf("no NVIDIA driver was found", HasSubstr("was not built")));
  EXPECT_EQ(ReasonForCpu("absent.so"), "SHOAL_CUDA_PLUGIN names absent.so, which does not exist");
}

TEST(DeviceChoiceTest, ExplainsAPluginThatIsNoLibrary) {
  const std::string path = testing::TempDir() + "text.so";
  ASSERT_EQ(WriteFileAtomically(path, "not a library"), absl::OkStatus());
  EXPECT_THAT(ReasonForCpu(path), HasSubstr("the CUDA plug-in cannot be loaded: " + path));
}

}  // namespace
}  // namespace shoal
