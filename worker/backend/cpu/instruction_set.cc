#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "hwy/targets.h"
#include "hwy/timer.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {

std::vector<int64_t> AvailableTargets() { return hwy::SupportedAndGeneratedTargets(); }

void UsePlainestKernels(bool plainest) {
  hwy::SetSupportedTargetsForTest(0);
  if (plainest) hwy::SetSupportedTargetsForTest(AvailableTargets().back());
}

std::string ProcessorDescription() {
  std::array<char, 100> name = {};
  const bool named = hwy::platform::GetCpuString(name.data());
  const int64_t target = AvailableTargets().front();
  return absl::StrCat(named ? absl::StripAsciiWhitespace(name.data()) : "CPU", ", ",
                      target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target));
}

}  // namespace shoal::cpu
