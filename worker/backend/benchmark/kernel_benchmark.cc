#include "worker/backend/benchmark/kernel_benchmark.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "models/dtypes.h"
#include "models/encoder/bert.h"
#include "worker/backend/benchmark/operations.h"
#include "worker/backend/benchmark/store_step.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal::benchmark {
namespace {

Sizes SizesFor(const Settings& settings) {
  if (!settings.small) return {};
  return {.bert = {.vocab_size = 50,
                   .hidden_size = 32,
                   .num_hidden_layers = 1,
                   .num_attention_heads = 1,
                   .intermediate_size = 64,
                   .max_position_embeddings = 8},
          .length = 8,
          .samples = {2},
          .images = {1, 4, 4, 8}};
}

ParameterList ParametersFor(const Settings& settings) {
  return MakeBert(SizesFor(settings).bert, BertHead::kClassification, 2)->parameters();
}

std::string NameOfPart(const StorePart& part, const ParameterList& parameters) {
  return absl::StrCat("ShardStore::", part.name, " ", parameters.total_size());
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Opens `gpu` unless it is open.
absl::Status TimeOperation(const Operation& operation, const Settings& settings,
                           std::unique_ptr<TimedDevice>& gpu, Timing& timing) {
  if (gpu == nullptr) {
    ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
    ASSIGN_OR_RETURN(gpu, plugin->open_timed(settings.ordinal, settings.precision));
  }
  Device& device = gpu->device();
  Operands operands(device, DtypeOf(settings.precision));
  const Operation::Call call = operation.prepare(operands);
  RETURN_IF_ERROR(operands.status());
  // The first call loads kernels, chooses algorithms and reserves scratch memory.
  call(device);
  RETURN_IF_ERROR(device.Synchronize());
  const ProfileRange range(device, "timed");
  std::vector<double> rounds(settings.rounds);
  for (double& seconds : rounds) {
    ASSIGN_OR_RETURN(seconds, gpu->Seconds([&] {
      for (int i = 0; i < settings.calls; ++i) call(device);
    }));
  }
  timing.seconds = Median(rounds) / settings.calls;
  timing.bytes = operands.bytes();
  return absl::OkStatus();
}

absl::StatusOr<StoreSeconds> TimeStore(const Settings& settings, const ParameterList& parameters) {
  ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  ASSIGN_OR_RETURN(const std::unique_ptr<DeviceGroup> group,
                   plugin->open({settings.ordinal}, settings.precision, /*deterministic=*/false));
  return TimeStoreSteps(*group, parameters, settings.rounds * settings.calls);
}

}  // namespace

std::vector<std::string> ListTimings(const Settings& settings) {
  std::vector<std::string> names;
  for (const Operation& operation : ListOperations(SizesFor(settings))) {
    names.push_back(operation.name);
  }
  for (const StorePart& part : kStoreParts) {
    names.push_back(NameOfPart(part, ParametersFor(settings)));
  }
  std::erase_if(names, [&](const std::string& name) { return !settings.filter.Takes(name); });
  return names;
}

void TimeKernels(const Settings& settings, absl::FunctionRef<void(const Timing&)> report) {
  std::unique_ptr<TimedDevice> gpu;
  for (const Operation& operation : ListOperations(SizesFor(settings))) {
    if (!settings.filter.Takes(operation.name)) continue;
    Timing timing = {.name = operation.name, .flops = operation.flops};
    timing.status = TimeOperation(operation, settings, gpu, timing);
    // A device does nothing more after a failure.
    if (!timing.status.ok()) gpu = nullptr;
    report(timing);
  }
  gpu = nullptr;

  const ParameterList parameters = ParametersFor(settings);
  std::optional<absl::StatusOr<StoreSeconds>> steps;
  for (size_t i = 0; i < kStoreParts.size(); ++i) {
    const std::string name = NameOfPart(kStoreParts[i], parameters);
    if (!settings.filter.Takes(name)) continue;
    if (!steps) steps = TimeStore(settings, parameters);
    report({.name = name,
            .status = steps->status(),
            .seconds = steps->ok() ? Median((**steps)[i]) : 0,
            .bytes = static_cast<double>(kStoreParts[i].bytes * parameters.total_size())});
  }
}

}  // namespace shoal::benchmark
