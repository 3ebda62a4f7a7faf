// What the tests of the CPU's operations share.
#ifndef WORKER_BACKEND_CPU_TEST_SUPPORT_H_
#define WORKER_BACKEND_CPU_TEST_SUPPORT_H_

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "gtest/gtest.h"
#include "models/device.h"

namespace shoal::cpu {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

// A Highway target and a number of threads.
using DeviceSetting = std::tuple<int64_t, int>;

class OperationTest : public testing::TestWithParam<DeviceSetting> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Device& device() { return *device_; }

  // Returns values that are uniform between -bound and bound, and the same in every run.
  Floats Random(int64_t count, float bound = 1);
  std::vector<int32_t> RandomIndices(int count, int limit);

 private:
  std::unique_ptr<Device> device_;
  std::mt19937 generator_{1};
};

// Each target that this machine has, with one thread and with three.
std::vector<DeviceSetting> AllSettings();
std::string SettingName(const testing::TestParamInfo<DeviceSetting>& info);

// An output that an operation must set without reading.
Floats Unset(int64_t count);

Doubles Widened(const Floats& values);

// Whether each element is within 1e-5 of the largest expected magnitude, or of 1 if that is more.
testing::AssertionResult Close(const Floats& actual, const Doubles& expected);

Dropout TestDropout(float rate);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_TEST_SUPPORT_H_
