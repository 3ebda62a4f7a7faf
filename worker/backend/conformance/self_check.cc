#include "worker/backend/conformance/self_check.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tensors/fixed_point.h"
#include "worker/backend/conformance/cases.h"
#include "worker/backend/conformance/comparison.h"

namespace shoal::conformance {
namespace {

// Returns some ties between two units, then values of both signs and every magnitude below `limit`.
std::vector<float> ValuesToRound(int count, int device, float limit) {
  constexpr int kTies = 16;
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) {
    const float magnitude =
        i < kTies ? (static_cast<float>(i % 7 + device) + 0.5F) / kFixedPointUnitsPerOne
                  : std::ldexp(limit * static_cast<float>(i) / static_cast<float>(count),
                               -((i + device) % 67));
    values[i] = i % 2 == 0 ? magnitude : -magnitude;
  }
  return values;
}

}  // namespace

absl::Status SelfCheck(Device& cpu, Device& gpu, Precision precision, Modality input) {
  for (const Case& test_case : QuickCases(input)) {
    if (const absl::Status status = CompareDevices(test_case, cpu, gpu, {precision});
        !status.ok()) {
      return {status.code(),
              absl::StrCat(gpu.Description(), " failed its check against the CPU and will not ",
                           "be trained on: ", status.message())};
    }
  }
  return absl::OkStatus();
}

absl::Status CheckFixedPointSum(DeviceGroup& group) {
  constexpr int kCount = 1031;
  const float limit = FixedPointLimit(group.size() + 1);
  ASSIGN_OR_RETURN(const std::unique_ptr<FixedPointSum> sum,
                   group.MakeFixedPointSum(kCount, {0, kCount}));
  std::vector<DeviceMemory> memory;
  std::vector<const float*> gradients;
  for (int index = 0; index < group.size(); ++index) {
    ASSIGN_OR_RETURN(memory.emplace_back(), group.device(index).Allocate(kCount * sizeof(float)));
    gradients.push_back(reinterpret_cast<const float*>(memory.back().get()));
  }
  // Each round spoils one device's gradient, except the last.
  for (int spoiled = 0; spoiled <= group.size(); ++spoiled) {
    std::vector<int64_t> expected(kCount);
    for (int index = 0; index < group.size(); ++index) {
      std::vector<float> values = ValuesToRound(kCount, index, limit);
      if (index == spoiled) {
        values.front() = std::numeric_limits<float>::quiet_NaN();
        values.back() = -limit;
      }
      const int times = index == 0 ? 2 : 1;
      for (int i = 0; i < kCount; ++i) {
        if (std::abs(values[i]) < limit) {
          expected[i] += times * std::llrint(values[i] * kFixedPointUnitsPerOne);
        }
      }
      group.device(index).CopyToDevice(values.data(), kCount * sizeof(float), memory[index].get());
    }
    sum->Clear();
    sum->Add(gradients, limit);
    sum->Add({gradients.front()}, limit);
    ASSIGN_OR_RETURN(const bool whole, sum->Finish());
    if (whole != (spoiled == group.size()) || sum->values() != absl::MakeConstSpan(expected)) {
      return absl::InternalError(absl::StrCat(
          group.device(0).Description(), group.size() > 1 ? " and the other devices" : "",
          " will not be trained on: the fixed-point sum of train.deterministic is wrong"));
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal::conformance
