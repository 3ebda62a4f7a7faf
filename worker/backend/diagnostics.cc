#include "worker/backend/diagnostics.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/backend/conformance/cases.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/conformance/self_check.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal {
namespace {

using conformance::Case;

constexpr size_t kFailuresShown = 8;

CheckResult Compare(const std::string& name, bool thorough,
                    absl::FunctionRef<absl::Status(const Case&, int offset)> compare) {
  std::vector<std::string> failures;
  int count = 0;
  for (const Case& test_case :
       thorough ? conformance::ThoroughCases() : conformance::QuickCases()) {
    for (int offset = 0; offset <= (thorough ? 1 : 0) && failures.size() < kFailuresShown;
         ++offset) {
      ++count;
      const absl::Status status = compare(test_case, offset);
      if (!status.ok()) {
        failures.push_back(absl::StrCat(status.message(), offset > 0 ? " (misaligned)" : ""));
      }
    }
  }
  if (failures.empty()) return {name, true, Counted(count, "case")};
  return {name, false, absl::StrJoin(failures, "\n")};
}

CheckResult CheckCpu(bool thorough) {
  const std::unique_ptr<Device> plain = cpu::MakeDevice(/*threads=*/1);
  const std::unique_ptr<Device> fast = cpu::MakeDevice(/*threads=*/2);
  return Compare(
      "the CPU's kernels against its plainest ones", thorough,
      [&](const Case& test_case, int offset) {
        const auto run = [&](conformance::Fixture& fixture) {
          fixture.Run([&](Device& device) { cpu::UsePlainestKernels(&device == plain.get()); });
          test_case.run(fixture);
          cpu::UsePlainestKernels(false);
        };
        return conformance::CompareDevices({test_case.description, run}, *plain, *fast,
                                           {.offset = offset});
      });
}

CheckResult CheckGpu(int ordinal, Precision precision, bool thorough) {
  const std::string name =
      absl::StrCat("cuda:", ordinal, " in ", NameOf(precision), " against the CPU");
  const auto group = (*LoadCudaPlugin())->open({ordinal}, precision, /*deterministic=*/false);
  if (!group.ok()) return {name, false, std::string(group.status().message())};
  const std::unique_ptr<Device> cpu = cpu::MakeDevice(/*threads=*/1);
  return Compare(name, thorough, [&](const Case& test_case, int offset) {
    return conformance::CompareDevices(test_case, *cpu, (*group)->device(0), {precision, offset});
  });
}

// Opening several GPUs checks NCCL's sums of floats.
absl::Status CheckSums(const std::vector<int>& ordinals) {
  ASSIGN_OR_RETURN(const auto group,
                   (*LoadCudaPlugin())->open(ordinals, Precision::kFp32, /*deterministic=*/false));
  return conformance::CheckFixedPointSum(*group);
}

}  // namespace

Inventory TakeInventory(bool with_gpus) {
  Inventory inventory = {cpu::ProcessorDescription(), {{"oneDNN", cpu::OneDnnVersion()}}};
  if (!with_gpus) return inventory;
  if (const absl::StatusOr<const CudaPlugin*> plugin = LoadCudaPlugin(); plugin.ok()) {
    inventory.libraries.merge((*plugin)->list_libraries());
    inventory.gpus = (*plugin)->list_gpus().value_or(std::vector<Gpu>());
  }
  return inventory;
}

void CheckDevices(const DeviceChoice& choice, bool thorough,
                  absl::FunctionRef<void(const CheckResult&)> report) {
  report(CheckCpu(thorough));
  for (size_t i = 0; i < choice.gpus.size(); ++i) {
    for (const Precision precision :
         {Precision::kFp32, Precision::kTf32, Precision::kBf16, Precision::kFp16}) {
      if (choice.details[i].Has(precision)) report(CheckGpu(choice.gpus[i], precision, thorough));
    }
  }
  if (choice.gpus.empty()) return;
  const absl::Status status = CheckSums(choice.gpus);
  report({choice.gpus.size() > 1 ? absl::StrCat("NCCL's sums across ", choice.gpus.size(), " GPUs")
                                 : "the sum of train.deterministic",
          status.ok(), std::string(status.message())});
}

}  // namespace shoal
