#include "worker/backend/cpu/cpu_device.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace shoal::cpu {
namespace {

TEST(CpuDeviceTest, DescribesItsThreads) {
  EXPECT_THAT(MakeDevice(1)->Description(), testing::EndsWith(", 1 thread"));
  EXPECT_THAT(MakeDevice(2)->Description(), testing::EndsWith(", 2 threads"));
}

TEST(CpuDeviceTest, AlignsMemoryAndRefusesTooMuch) {
  const std::unique_ptr<Device> device = MakeDevice(1);
  EXPECT_TRUE(absl::IsResourceExhausted(device->Allocate(size_t{1} << 60).status()));
  for (const size_t bytes : {0, 1, 1000, 3'000'000}) {
    const absl::StatusOr<DeviceMemory> memory = device->Allocate(bytes);
    ASSERT_TRUE(memory.ok());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory->get()) % 256, 0);
  }
  EXPECT_TRUE(device->Synchronize().ok());
}

TEST(CpuDeviceTest, KeepsTheFirstFailureOfItsLibrary) {
  const std::unique_ptr<Device> device = MakeDevice(1);
  const std::vector<float> input(100);
  std::vector<float> output(100);
  const Affine layer = {input.data(), input.data()};
  // Kernels larger than their images.
  device->ConvolutionForward({{1, 2, 2, 1}, 1, 5}, input.data(), layer, output.data());
  device->ConvolutionForward({{1, 2, 2, 1}, 1, 7}, input.data(), layer, output.data());
  device->LinearForward({1, 1, 1}, input.data(), {layer.weight, layer.bias}, output.data());
  EXPECT_THAT(device->Synchronize().message(), testing::HasSubstr("5x5"));
  EXPECT_FALSE(device->Synchronize().ok());
}

TEST(CpuDeviceTest, ConvolvesMoreShapesThanItKeepsPlansFor) {
  constexpr int kShapes = 520;
  const std::unique_ptr<Device> device = MakeDevice(1);
  const std::vector<float> x(kShapes, 3);
  const float weight = 2;
  const float bias = 1;
  for (int i = 0; i <= kShapes; ++i) {
    const int count = i % kShapes + 1;
    std::vector<float> y(count);
    device->ConvolutionForward({{count, 1, 1, 1}, 1, 1}, x.data(), {&weight, &bias}, y.data());
    ASSERT_EQ(y, std::vector<float>(count, 7));
  }
}

}  // namespace
}  // namespace shoal::cpu
