#include "worker/backend/cpu/test_support.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hwy/targets.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {

void OperationTest::SetUp() {
  const auto [target, threads] = GetParam();
  hwy::SetSupportedTargetsForTest(target);
  device_ = MakeDevice(threads);
}

void OperationTest::TearDown() {
  EXPECT_EQ(device_->Synchronize(), absl::OkStatus());
  hwy::SetSupportedTargetsForTest(0);
}

Floats OperationTest::Random(int64_t count, float bound) {
  std::uniform_real_distribution<float> distribution(-bound, bound);
  Floats values(count);
  for (float& value : values) value = distribution(generator_);
  return values;
}

std::vector<int32_t> OperationTest::RandomIndices(int count, int limit) {
  std::vector<int32_t> indices(count);
  for (int32_t& index : indices) index = static_cast<int32_t>(generator_() % limit);
  return indices;
}

std::vector<DeviceSetting> AllSettings() {
  std::vector<DeviceSetting> settings;
  for (const int64_t target : AvailableTargets()) {
    for (const int threads : {1, 3}) settings.emplace_back(target, threads);
  }
  return settings;
}

std::string SettingName(const testing::TestParamInfo<DeviceSetting>& info) {
  const auto [target, threads] = info.param;
  return std::string(hwy::TargetName(target)) + "x" + std::to_string(threads);
}

Floats Unset(int64_t count) { return Floats(count, std::numeric_limits<float>::quiet_NaN()); }

Doubles Widened(const Floats& values) { return {values.begin(), values.end()}; }

testing::AssertionResult Close(const Floats& actual, const Doubles& expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  double scale = 1;
  for (const double value : expected) scale = std::max(scale, std::abs(value));
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= 1e-5 * scale)) {
      return testing::AssertionFailure() << "element " << i << " of " << actual.size() << " is "
                                         << actual[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

Dropout TestDropout(float rate) {
  return {.rate = rate, .key = KeyFor(7, RandomPurpose::kDropout), .step = 123456, .site = 37};
}

}  // namespace shoal::cpu
