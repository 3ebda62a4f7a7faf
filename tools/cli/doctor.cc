#include <zmq.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/commands.h"
#include "worker/backend/diagnostics.h"

namespace shoal::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kUsage = R"([--device DEVICE] [--thorough] [--json]

Lists the CPU, the GPUs and the libraries, and checks the kernels on each device, in each precision
that it has. The exit status is 1 if a check fails.)";

std::vector<std::string_view> PrecisionsOf(const Gpu& gpu) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < kPrecisionNames.size() && gpu.obstacle.empty(); ++i) {
    if (gpu.Has(static_cast<Precision>(i))) names.push_back(kPrecisionNames[i]);
  }
  return names;
}

void PrintInventory(const Inventory& inventory, const DeviceChoice& choice) {
  std::cout << "Shoal " << kVersion << "\nCPU: " << inventory.processor << ", "
            << Counted(AvailableCores(), "core")
            << "\nLibraries: " << absl::StrJoin(inventory.libraries, ", ", absl::PairFormatter(" "))
            << "\n";
  for (size_t ordinal = 0; ordinal < inventory.gpus.size(); ++ordinal) {
    const Gpu& gpu = inventory.gpus[ordinal];
    std::cout << absl::StreamFormat(
        "cuda:%d: %s, compute capability %s, %.1f GiB; %s\n", ordinal, gpu.name, gpu.capability,
        gpu.memory_bytes / 0x1p30,
        gpu.obstacle.empty() ? absl::StrJoin(PrecisionsOf(gpu), ", ") : "it " + gpu.obstacle);
  }
  if (choice.gpus.empty()) std::cout << "No GPU is checked, because " << choice.reason << "\n";
  std::cout << std::flush;
}

void PrintCheck(const CheckResult& check) {
  std::cout << (check.passed ? "passed: " : "FAILED: ") << check.name;
  if (!check.detail.empty()) {
    std::cout << (check.passed ? absl::StrCat(" (", check.detail, ")")
                               : absl::StrReplaceAll("\n" + check.detail, {{"\n", "\n  "}}));
  }
  std::cout << "\n" << std::flush;
}

Json ToJson(const Inventory& inventory, const DeviceChoice& choice) {
  Json gpus = Json::array();
  for (const Gpu& gpu : inventory.gpus) {
    gpus.push_back({{"ordinal", gpus.size()},
                    {"name", gpu.name},
                    {"capability", gpu.capability},
                    {"memory_bytes", gpu.memory_bytes},
                    {"precisions", PrecisionsOf(gpu)},
                    {"obstacle", gpu.obstacle}});
  }
  return {{"version", kVersion},
          {"cpu", {{"description", inventory.processor}, {"cores", AvailableCores()}}},
          {"libraries", inventory.libraries},
          {"gpus", gpus},
          {"no_gpu_reason", choice.gpus.empty() ? Json(choice.reason) : Json()},
          {"checks", Json::array()}};
}

absl::Status Run(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const DeviceRequest request,
                   ParseDeviceRequest(arguments.Flag("device").value_or("auto")));
  ASSIGN_OR_RETURN(const DeviceChoice choice, ChooseDevice(request));
  Inventory inventory = TakeInventory(/*with_gpus=*/request.kind != DeviceKind::kCpu);
  int zmq[3] = {};
  zmq_version(&zmq[0], &zmq[1], &zmq[2]);
  inventory.libraries["ZeroMQ"] = absl::StrJoin(zmq, ".");

  const bool as_json = arguments.Flag("json").has_value();
  Json report = ToJson(inventory, choice);
  if (!as_json) PrintInventory(inventory, choice);
  int failed = 0;
  CheckDevices(choice, arguments.Flag("thorough").has_value(), [&](const CheckResult& check) {
    failed += check.passed ? 0 : 1;
    report["checks"].push_back(
        {{"name", check.name}, {"passed", check.passed}, {"detail", check.detail}});
    if (!as_json) PrintCheck(check);
  });
  if (as_json) {
    std::cout << report.dump(2, ' ', false, Json::error_handler_t::replace) << "\n" << std::flush;
  }
  return failed == 0 ? absl::OkStatus() : absl::InternalError(Counted(failed, "check") + " failed");
}

}  // namespace

Command DoctorCommand() {
  return {.name = "shoal doctor",
          .summary = "list the CPU, GPUs and libraries, and check the kernels",
          .usage = kUsage,
          .flags = {{"device", "DEVICE", "auto (default), cpu, cuda, or a list such as cuda:0,1"},
                    {"thorough", "", "check many more shapes, and tensors that are not aligned"},
                    {"json", "", "one JSON object instead of text"}},
          .run = Run};
}

}  // namespace shoal::cli
