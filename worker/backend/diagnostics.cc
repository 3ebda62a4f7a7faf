#include "worker/backend/diagnostics.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/backend/conformance/bert_step.h"
#include "worker/backend/conformance/cases.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/conformance/self_check.h"
#include "worker/backend/conformance/store_comparison.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cpu/kernels.h"
#include "worker/backend/plugin/shard_host.h"

namespace shoal {
namespace {

using conformance::Case;
using conformance::CompareDevices;

// Calls add(name, case, offset) for each comparison of small tensors.
template <typename Add>
void ForEachSmallCase(bool thorough, Add add) {
  for (const Case& each : thorough ? conformance::ThoroughCases() : conformance::QuickCases()) {
    add(each.description, each, 0);
    if (thorough) add(each.description + ", misaligned", each, 1);
  }
}

absl::Status CompareWithPlainestKernels(const Case& test_case, int offset) {
  const std::unique_ptr<Device> plain = cpu::MakeDevice(/*threads=*/1);
  const std::unique_ptr<Device> fast = cpu::MakeDevice(/*threads=*/2);
  const auto run = [&](conformance::Fixture& fixture) {
    fixture.Run([&](Device& device) { cpu::UsePlainestKernels(&device == plain.get()); });
    test_case.run(fixture);
    cpu::UsePlainestKernels(false);
  };
  return CompareDevices({test_case.description, run}, *plain, *fast, {.offset = offset});
}

void AddCpu(bool thorough, std::vector<DoctorCase>& cases) {
  ForEachSmallCase(thorough, [&](const std::string& name, const Case& each, int offset) {
    cases.push_back(
        {.check = "the CPU's kernels against its plainest ones",
         .name = name,
         .run = [=](DeviceGroup* /*group*/) { return CompareWithPlainestKernels(each, offset); }});
  });
}

void AddOperations(int ordinal, const Gpu& gpu, Precision precision, bool thorough,
                   std::vector<DoctorCase>& cases) {
  const auto add = [&](std::string name, int threads, const auto& compare) {
    cases.push_back(
        {absl::StrCat("cuda:", ordinal, " in ", NameOf(precision), " against the CPU"),
         std::move(name),
         {ordinal},
         precision,
         [=](DeviceGroup* group) { return compare(*cpu::MakeDevice(threads), group->device(0)); }});
  };
  const auto comparing = [precision](const Case& each, int offset) {
    return [=](Device& cpu, Device& device) {
      return CompareDevices(each, cpu, device, {precision, offset});
    };
  };
  ForEachSmallCase(thorough, [&](const std::string& name, const Case& each, int offset) {
    add(name, /*threads=*/1, comparing(each, offset));
  });
  if (!thorough) return;

  BertConfig bert;
  // These add up to 1,003 tokens, which is a multiple of no tile and no bucket of cuBLASLt's plans.
  std::vector<int> lengths = {128, 97, 128, 115, 64, 128, 121, 128, 94};
  std::string size = "real size: ";
  const bool emulated = gpu.is_emulated();
  if (emulated) {
    bert = {.vocab_size = 131,
            .hidden_size = 64,
            .num_hidden_layers = 2,
            .num_attention_heads = 1,
            .intermediate_size = 96};
    lengths = {16, 9, 12};
    size = "real size, reduced for the emulator: ";
  }
  for (const Case& each : conformance::BertCases(bert, /*length=*/emulated ? 4 : 128,
                                                 /*samples=*/emulated ? 9 : 32,
                                                 /*most_samples=*/emulated ? 17 : 205)) {
    add(size + each.description, AvailableCores(), comparing(each, 0));
  }
  add(size + "a step of BERT", AvailableCores(), [=](Device& cpu, Device& device) {
    return conformance::CompareBertStep(bert, lengths, cpu, device, precision);
  });
}

// `where` names `gpus`. Opening several GPUs checks NCCL's sums of floats.
void AddSumsAndShard(const std::vector<int>& gpus, const std::string& where, bool real_size,
                     std::vector<DoctorCase>& cases) {
  cases.push_back(
      {.check = (gpus.size() > 1 ? "NCCL's sums " : "sums ") + where,
       .name = "the sum of train.deterministic",
       .gpus = gpus,
       .run = [](DeviceGroup* group) { return conformance::CheckFixedPointSum(*group); }});
  const auto add = [&](const std::string& name, const auto& compare) {
    cases.push_back({.check = absl::StrCat("a shard ", where, " against one on the host"),
                     .name = name,
                     .gpus = gpus,
                     .run = [=](DeviceGroup* group) {
                       if (group->shard_host() == nullptr) {
                         return absl::UnimplementedError("these GPUs can hold no shard");
                       }
                       return compare(std::bind_front(&ShardHost::MakeStore, group->shard_host()));
                     }});
  };
  add("every rule and packing",
      [](const ps::StoreFactory& factory) { return conformance::CompareStores(factory); });
  if (!real_size) return;
  // These tensors are enough for chunks of the largest size.
  conformance::StoreTrial trial = {.steps = 2};
  for (int i = 0; i < 12; ++i) trial.parameters.Add(absl::StrCat(i), {768, 769 + i}, i % 2 == 0);
  for (const bool fixed_point : {false, true}) {
    trial.fixed_point = fixed_point;
    add(fixed_point ? "real size: sums in fixed point" : "real size: sums in fp32",
        [=](const ps::StoreFactory& factory) {
          return conformance::CompareStores(factory, trial);
        });
  }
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

std::vector<DoctorCase> ListDoctorCases(const DeviceChoice& choice, bool thorough,
                                        const CaseFilter& filter) {
  std::vector<DoctorCase> cases;
  AddCpu(thorough, cases);
  const bool real_size = thorough && std::ranges::none_of(choice.details, &Gpu::is_emulated);
  for (size_t i = 0; i < choice.gpus.size(); ++i) {
    for (const Precision precision :
         {Precision::kFp32, Precision::kTf32, Precision::kBf16, Precision::kFp16}) {
      if (choice.details[i].Has(precision) && filter.precision.value_or(precision) == precision) {
        AddOperations(choice.gpus[i], choice.details[i], precision, thorough, cases);
      }
    }
    AddSumsAndShard({choice.gpus[i]}, absl::StrCat("on cuda:", choice.gpus[i]), real_size, cases);
  }
  if (choice.gpus.size() > 1) {
    AddSumsAndShard(choice.gpus, absl::StrCat("across ", choice.gpus.size(), " GPUs"), real_size,
                    cases);
  }
  std::erase_if(cases, [&](const DoctorCase& each) {
    return !filter.Takes(absl::StrCat(each.check, ": ", each.name));
  });
  return cases;
}

absl::Status CaseRunner::Open(const DoctorCase& doctor_case) {
  if (group_ != nullptr && gpus_ == doctor_case.gpus && precision_ == doctor_case.precision) {
    return absl::OkStatus();
  }
  group_ = nullptr;
  gpus_ = doctor_case.gpus;
  precision_ = doctor_case.precision;
  if (gpus_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  ASSIGN_OR_RETURN(group_, plugin->open(gpus_, precision_, /*deterministic=*/false));
  return absl::OkStatus();
}

absl::Status CaseRunner::Run(const DoctorCase& doctor_case) {
  RETURN_IF_ERROR(Open(doctor_case));
  absl::Status status = doctor_case.run(group_.get());
  // The group is closed by the next Open, once the failure has been reported: closing may hang.
  if (!status.ok()) gpus_.clear();
  return status;
}

bool CaseRunner::Survived(const DoctorCase& failed) {
  if (failed.gpus.size() != 1) return failed.gpus.empty();
  return Open(failed).ok() && CompareDevices(conformance::ScaleCase(1), *cpu::MakeDevice(1),
                                             group_->device(0), {failed.precision})
                                  .ok();
}

}  // namespace shoal
