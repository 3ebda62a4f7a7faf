#include "worker/backend/cpu/kernel_names.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "hwy/targets.h"
#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {

std::string KernelNames() {
  const dnnl_version_t* version = dnnl_version();
  const char* instruction_set = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return absl::StrCat("Highway for ", hwy::TargetName(AvailableTargets().front()), ", oneDNN ",
                      version->major, ".", version->minor, ".", version->patch, " for ",
                      absl::StripPrefix(instruction_set, "cpu_isa_"));
}

}  // namespace shoal::cpu
