#include <zmq.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/doctor/case_processes.h"
#include "tools/cli/doctor/reports.h"
#include "worker/backend/diagnostics.h"

namespace shoal::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kUsage =
    R"([--device DEVICE] [--thorough | --benchmark] [--case PATTERN] [--json]

Lists the CPU, the GPUs and the libraries, and checks the kernels on each device, in each precision
that it has. It goes on after a case that fails, crashes or hangs, and then exits with status 1.)";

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

Json ToJson(const Inventory& inventory, const DeviceChoice& choice) {
  Json gpus = Json::array();
  for (const Gpu& gpu : inventory.gpus) {
    gpus.push_back({{"ordinal", gpus.size()},
                    {"name", gpu.name},
                    {"capability", gpu.capability},
                    {"memory_bytes", gpu.memory_bytes},
                    {"precisions", PrecisionsOf(gpu)},
                    {"emulated", gpu.is_emulated()},
                    {"obstacle", gpu.obstacle}});
  }
  return {{"version", kVersion},
          {"cpu", {{"description", inventory.processor}, {"cores", AvailableCores()}}},
          {"libraries", inventory.libraries},
          {"gpus", gpus},
          {"no_gpu_reason", choice.gpus.empty() ? Json(choice.reason) : Json()},
          {"checks", Json::array()}};
}

absl::StatusOr<CaseFilter> ReadFilter(const Arguments& arguments, const DeviceChoice& choice) {
  CaseFilter filter;
  for (const auto& [flag, value] : arguments.flags) {
    if (flag == "case") filter.patterns.push_back(value);
  }
  const std::optional<std::string> name = arguments.Flag("precision");
  if (!name) return filter;
  const auto* found = std::ranges::find(kPrecisionNames, *name);
  if (found == kPrecisionNames.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--precision ", Quoted(*name), " is not one of: ", absl::StrJoin(kPrecisionNames, ", ")));
  }
  filter.precision = static_cast<Precision>(found - kPrecisionNames.begin());
  const auto has_it = [&](const Gpu& gpu) { return gpu.Has(*filter.precision); };
  if (filter.precision != Precision::kFp32 && std::ranges::none_of(choice.details, has_it)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--precision ", *name, ": no chosen GPU has it; ", choice.reason));
  }
  return filter;
}

absl::StatusOr<benchmark::Settings> ReadBenchmark(const Arguments& arguments,
                                                  const DeviceChoice& choice,
                                                  const CaseFilter& filter) {
  if (choice.gpus.empty()) {
    return absl::InvalidArgumentError("--benchmark needs a GPU, but " + choice.reason);
  }
  const Gpu& gpu = choice.details.front();
  benchmark::Settings settings = {.ordinal = choice.gpus.front(),
                                  .precision = filter.precision.value_or(
                                      gpu.has_bf16_and_tf32 ? Precision::kBf16 : Precision::kFp16),
                                  .filter = filter,
                                  .small = gpu.is_emulated()};
  if (!gpu.Has(settings.precision)) {
    return absl::InvalidArgumentError(absl::StrCat("--benchmark times cuda:", settings.ordinal,
                                                   ", which has no ", NameOf(settings.precision)));
  }
  ASSIGN_OR_RETURN(settings.calls, arguments.IntegerFlag("calls", settings.calls, 1, 10'000));
  if (settings.calls == 1) settings.rounds = 1;
  return settings;
}

std::vector<std::string> NamesOf(const std::vector<DoctorCase>& cases) {
  std::vector<std::string> names;
  names.reserve(cases.size());
  for (const DoctorCase& each : cases) names.push_back(absl::StrCat(each.check, ": ", each.name));
  return names;
}

// Returns a command that lists the same cases. It names the devices, so that a child which cannot
// find them fails instead of taking the CPU.
std::vector<std::string> CommandLine(const Arguments& arguments, const DeviceChoice& choice) {
  std::vector<std::string> command = {
      ProgramPath("shoal"), "doctor",
      choice.gpus.empty() ? "--device=cpu" : "--device=cuda:" + absl::StrJoin(choice.gpus, ",")};
  if (arguments.Flag("thorough")) command.emplace_back("--thorough");
  for (const auto& [flag, value] : arguments.flags) {
    if (flag == "case") command.push_back("--case=*" + value);
    if (flag == "precision") command.push_back("--precision=" + value);
  }
  return command;
}

absl::Status Run(const Arguments& arguments) {
  if (arguments.Flag("benchmark") && arguments.Flag("thorough")) {
    return absl::InvalidArgumentError("--benchmark checks nothing, so --thorough has no effect");
  }
  if (!arguments.Flag("benchmark") && arguments.Flag("calls")) {
    return absl::InvalidArgumentError("--calls has no effect without --benchmark");
  }
  ASSIGN_OR_RETURN(const DeviceRequest request,
                   ParseDeviceRequest(arguments.Flag("device").value_or("auto")));
  ASSIGN_OR_RETURN(const int timeout, arguments.IntegerFlag("timeout", 120, 1, 86'400));
  ASSIGN_OR_RETURN(const DeviceChoice choice, ChooseDevice(request));
  ASSIGN_OR_RETURN(const CaseFilter filter, ReadFilter(arguments, choice));
  const std::vector<DoctorCase> cases =
      ListDoctorCases(choice, arguments.Flag("thorough").has_value(), filter);
  if (const auto value = arguments.Flag(kChildFlag)) return RunAsChild(cases, *value);

  std::optional<benchmark::Settings> timed;
  if (arguments.Flag("benchmark")) {
    ASSIGN_OR_RETURN(timed, ReadBenchmark(arguments, choice, filter));
  }
  const std::vector<std::string> names = timed ? benchmark::ListTimings(*timed) : NamesOf(cases);
  if (names.empty()) {
    return absl::InvalidArgumentError("--case matches nothing; --list without it names the cases");
  }

  Inventory inventory = TakeInventory(/*with_gpus=*/request.kind != DeviceKind::kCpu);
  int zmq[3] = {};
  zmq_version(&zmq[0], &zmq[1], &zmq[2]);
  inventory.libraries["ZeroMQ"] = absl::StrJoin(zmq, ".");
  const bool prints = !arguments.Flag("json").has_value();
  Json report = ToJson(inventory, choice);
  if (prints) PrintInventory(inventory, choice);

  absl::Status status;
  if (arguments.Flag("list")) {
    report["cases"] = names;
    if (prints) std::cout << absl::StrJoin(names, "\n") << "\n" << std::flush;
  } else if (timed) {
    status = ReportTimings(*timed, prints, report);
  } else {
    status =
        ReportChecks(cases, CommandLine(arguments, choice), absl::Seconds(timeout), prints, report);
  }
  if (!prints) {
    std::cout << report.dump(2, ' ', false, Json::error_handler_t::replace) << "\n" << std::flush;
  }
  return status;
}

}  // namespace

Command DoctorCommand() {
  return {.name = "shoal doctor",
          .summary = "list the CPU, GPUs and libraries, and check or time the kernels",
          .usage = kUsage,
          .flags = {{"device", "DEVICE", "auto (default), cpu, cuda, or a list such as cuda:0,1"},
                    {"thorough", "", "check many more shapes, unaligned tensors and real sizes"},
                    {"benchmark", "", "time each operation on the first GPU, and check nothing"},
                    {"case", "PATTERN", "only the cases whose names hold this; may be repeated"},
                    {"precision", "P", "only fp32, tf32, bf16 or fp16 on the GPUs"},
                    {"list", "", "name the cases, and run none"},
                    {"timeout", "SECONDS", "for each case of a check (default: 120)"},
                    {"calls", "N", "in each of 5 timed rounds (default: 10); 1 makes one round"},
                    {"json", "", "one JSON object instead of text"},
                    {kChildFlag, "WORK", "only for the processes that the doctor starts"}},
          .run = Run};
}

}  // namespace shoal::cli
