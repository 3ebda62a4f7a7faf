// Every operation of the CUDA device against the CPU's.
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/conformance/cases.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cuda/cuda_device.h"

namespace shoal::conformance {
namespace {

struct Setting {
  Fixture::Options options;
  const char* order;  // The order in which the emulator runs threads.
};

class OperationsTest : public testing::TestWithParam<Setting> {};

// Each two of: 32 or 16 bits, the order, and whether tensors are aligned.
INSTANTIATE_TEST_SUITE_P(Pairwise, OperationsTest,
                         testing::Values(Setting{{Precision::kFp32, 0}, "forward"},
                                         Setting{{Precision::kFp32, 1}, "reverse"},
                                         Setting{{Precision::kTf32, 0}, "reverse"},
                                         Setting{{Precision::kBf16, 0}, "reverse"},
                                         Setting{{Precision::kBf16, 1}, "forward"},
                                         Setting{{Precision::kFp16, 0}, "forward"}),
                         [](const testing::TestParamInfo<Setting>& info) {
                           return std::string(NameOf(info.param.options.precision)) + "_" +
                                  info.param.order;
                         });

TEST_P(OperationsTest, GiveTheCpusResults) {
  const auto [options, order] = GetParam();
  const auto scoped_order = emulator::WithOrder(order);
  const std::unique_ptr<Device> cpu = cpu::MakeDevice(1);
  const auto gpus = cuda::MakeDeviceGroup({0}, options.precision).value();
  // TF32 has no kernels of ours to itself.
  for (const Case& test_case :
       options.precision == Precision::kTf32 ? QuickCases() : ThoroughCases()) {
    EXPECT_EQ(CompareDevices(test_case, *cpu, gpus->device(0), options), absl::OkStatus());
  }
}

}  // namespace
}  // namespace shoal::conformance
