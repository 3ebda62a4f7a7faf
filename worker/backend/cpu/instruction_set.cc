#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "hwy/targets.h"
#include "hwy/timer.h"
#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"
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

std::string OneDnnVersion() {
  const dnnl_version_t& version = *dnnl_version();
  return absl::StrCat(version.major, ".", version.minor, ".", version.patch);
}

std::string KernelNames() {
  const char* instruction_set = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return absl::StrCat("Highway for ", hwy::TargetName(AvailableTargets().front()), ", oneDNN ",
                      OneDnnVersion(), " for ", absl::StripPrefix(instruction_set, "cpu_isa_"));
}

}  // namespace shoal::cpu
