#include "worker/backend/device_choice.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/config.h"
#include "worker/backend/conformance/self_check.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal {
namespace {

// Takes all of `wanted` or, if that is empty, every GPU that can be used.
absl::StatusOr<DeviceChoice> ChooseGpus(const std::vector<int>& wanted) {
  ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  ASSIGN_OR_RETURN(const std::vector<Gpu> gpus, plugin->list_gpus());
  const int count = static_cast<int>(gpus.size());
  std::vector<int> candidates = wanted;
  for (int ordinal = 0; wanted.empty() && ordinal < count; ++ordinal) candidates.push_back(ordinal);

  DeviceChoice choice = {.kind = DeviceKind::kCuda};
  std::vector<std::string> names;
  std::vector<std::string> obstacles;
  for (const int ordinal : candidates) {
    if (ordinal < 0 || ordinal >= count) {
      return absl::NotFoundError(absl::StrCat("there is no cuda:", ordinal, "; this process sees ",
                                              Counted(count, "GPU"), ", numbered from 0"));
    }
    const Gpu& gpu = gpus[ordinal];
    const std::string name = absl::StrCat(gpu.name, " (cuda:", ordinal, ")");
    if (gpu.obstacle.empty()) {
      choice.gpus.push_back(ordinal);
      choice.details.push_back(gpu);
      names.push_back(name);
    } else {
      obstacles.push_back(absl::StrCat(name, " ", gpu.obstacle));
    }
  }
  if (choice.gpus.empty() || (!wanted.empty() && !obstacles.empty())) {
    return absl::FailedPreconditionError(absl::StrJoin(obstacles, "; "));
  }
  choice.reason = absl::StrCat("found ", absl::StrJoin(names, ", "));
  for (const std::string& obstacle : obstacles) absl::StrAppend(&choice.reason, "; ", obstacle);
  return choice;
}

}  // namespace

absl::StatusOr<DeviceRequest> ParseDeviceRequest(std::string_view text) {
  if (text == "auto") return DeviceRequest{.kind = DeviceKind::kAuto};
  if (text == "cpu") return DeviceRequest{.kind = DeviceKind::kCpu};
  DeviceRequest request = {.kind = DeviceKind::kCuda};
  if (text == "cuda") return request;

  absl::Status malformed = absl::InvalidArgumentError(absl::StrCat(
      "device ", Quoted(text), " is not one of: auto, cpu, cuda, or a list such as cuda:0,1"));
  std::string_view list = text;
  if (!absl::ConsumePrefix(&list, "cuda:")) return malformed;
  for (const std::string_view item : absl::StrSplit(list, ',')) {
    int ordinal = 0;
    if (!absl::SimpleAtoi(item, &ordinal) || ordinal < 0) return malformed;
    if (std::ranges::count(request.gpus, ordinal) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("device ", Quoted(text), " names GPU ", ordinal, " twice"));
    }
    request.gpus.push_back(ordinal);
  }
  return request;
}

absl::StatusOr<DeviceChoice> ChooseDevice(const DeviceRequest& request) {
  if (request.kind == DeviceKind::kCpu) return DeviceChoice{.reason = "the CPU was asked for"};
  absl::StatusOr<DeviceChoice> gpus = ChooseGpus(request.gpus);
  if (gpus.ok()) return gpus;
  const std::string_view reason = gpus.status().message();
  if (request.kind == DeviceKind::kAuto) return DeviceChoice{.reason = std::string(reason)};
  return absl::InvalidArgumentError(absl::StrCat("device cuda was asked for, but ", reason));
}

absl::StatusOr<Precision> ChoosePrecision(const Config& config, const DeviceChoice& choice) {
  const bool on_cpu = choice.kind == DeviceKind::kCpu;
  const auto first_without = [&](Precision precision) {
    return std::ranges::find_if(choice.details,
                                [&](const Gpu& gpu) { return !gpu.Has(precision); });
  };
  if (!config.train.precision) {
    if (on_cpu) return Precision::kFp32;
    return first_without(Precision::kBf16) == choice.details.end() ? Precision::kBf16
                                                                   : Precision::kFp16;
  }
  const Precision precision = *config.train.precision;
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(config.Place("train.precision"), " is ",
                                                   NameOf(precision), ", which needs ", why));
  };
  if (on_cpu && precision != Precision::kFp32) {
    return refuse(absl::StrCat("a GPU, but ", choice.reason, "; the CPU computes in fp32"));
  }
  if (const auto gpu = first_without(precision); gpu != choice.details.end()) {
    return refuse(absl::StrCat("compute capability 8.0, but ", gpu->name,
                               " (cuda:", choice.gpus[gpu - choice.details.begin()], ") has ",
                               gpu->capability, "; it computes in fp16 or fp32"));
  }
  return precision;
}

absl::StatusOr<std::string> DescribeKernels(const Config& config, const DeviceChoice& choice) {
  if (choice.kind == DeviceKind::kCpu) return cpu::KernelNames();
  std::set<std::string> models;
  for (const Gpu& gpu : choice.details) models.insert(gpu.name);
  std::string text = absl::StrJoin(models, " and ");
  if (models.size() > 1 && config.train.deterministic && config.purpose == Purpose::kTrain) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("train.deterministic"), " needs GPUs of one model, but this ",
                     "worker has ", text, "; choose some with CUDA_VISIBLE_DEVICES"));
  }
  ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  LibraryVersions versions = plugin->list_libraries();
  // The driver has no kernels of its own, and NCCL adds only integers in a deterministic job.
  for (const char* library : {"cuBLASLt", "cuDNN"}) {
    absl::StrAppend(&text, ", ", library, " ", versions[library]);
  }
  return text;
}

absl::StatusOr<std::unique_ptr<DeviceGroup>> OpenDevices(
    const DeviceChoice& choice, Precision precision, int cpu_threads,
    std::optional<int64_t> deterministic_micro_batches, Modality input) {
  if (choice.kind == DeviceKind::kCpu) {
    if (!deterministic_micro_batches.has_value()) return cpu::MakeDeviceGroup(cpu_threads);
    return cpu::MakeDeterministicDeviceGroup(cpu_threads, *deterministic_micro_batches);
  }
  ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  ASSIGN_OR_RETURN(std::unique_ptr<DeviceGroup> group,
                   plugin->open(choice.gpus, precision, deterministic_micro_batches.has_value()));
  const std::unique_ptr<Device> cpu = cpu::MakeDevice(/*threads=*/1);
  for (int index = 0; index < group->size(); ++index) {
    RETURN_IF_ERROR(conformance::SelfCheck(*cpu, group->device(index), precision, input));
  }
  if (deterministic_micro_batches.has_value()) {
    RETURN_IF_ERROR(conformance::CheckFixedPointSum(*group));
  }
  return group;
}

}  // namespace shoal
