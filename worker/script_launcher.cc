#include "worker/script_launcher.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/installation.h"
#include "common/base/monitor/metrics_stand_in.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

void Export(const char* name, const std::string& value) {
  if (value.empty()) {
    unsetenv(name);
  } else {
    setenv(name, value.c_str(), /*replace=*/1);
  }
}

// Leaves the command only its own GPU, so that whatever it calls "cuda" is that one.
absl::Status ExportDevice(const DeviceRequest& request) {
  constexpr const char* kVisible = "CUDA_VISIBLE_DEVICES";
  if (request.kind == DeviceKind::kAuto) return absl::OkStatus();
  if (request.gpus.size() > 1) {
    return absl::InvalidArgumentError("--device: a script has one GPU; start a worker for each");
  }
  Export("SHOAL_DEVICE", request.kind == DeviceKind::kCpu ? "cpu" : "cuda");
  if (request.gpus.empty()) return absl::OkStatus();
  const int gpu = request.gpus.front();
  std::string own = absl::StrCat(gpu);
  if (const char* visible = std::getenv(kVisible)) {
    const std::vector<std::string> all = absl::StrSplit(visible, ',', absl::SkipEmpty());
    if (gpu >= std::ssize(all)) {
      return absl::InvalidArgumentError(
          absl::StrCat("--device: there is no GPU ", gpu, " in ", kVisible, "=", Quoted(visible)));
    }
    own = all[gpu];
  }
  Export(kVisible, own);
  return absl::OkStatus();
}

absl::Status ExportFlags(const Arguments& arguments, const JoinTarget& target,
                         const DeviceRequest& request) {
  // The command may change its working directory.
  const auto absolute = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::absolute(path, ignored).string();
  };
  const std::string join = *arguments.Flag("join");
  Export("SHOAL_JOIN", target.is_folder() ? absolute(join) : join);
  Export("SHOAL_KEY_FILE", absolute(KeyFileFlag(arguments)));
  Export("SHOAL_NAME", arguments.Flag("name").value_or(""));
  Export("SHOAL_SUPERVISED", arguments.Flag("supervised") ? "1" : "");
  Export("SHOAL_WAIT", arguments.Flag("wait").value_or(""));
  Export("SHOAL_METRICS", arguments.Flag("metrics").value_or(""));
  // PyTorch's own default counts the machine's cores, whatever a container's limit is.
  ASSIGN_OR_RETURN(const int threads, ThreadsFlag(arguments));
  if (arguments.Flag("threads") || std::cmp_less(threads, std::thread::hardware_concurrency())) {
    setenv("OMP_NUM_THREADS", absl::StrCat(threads).c_str(), /*replace=*/0);
  }
  setenv("PYTHONUNBUFFERED", "1", /*replace=*/0);
  // Deterministic jobs need this setting, which PyTorch reads at a script's first product.
  if (request.kind != DeviceKind::kCpu) setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  // A wheel has no such folder: there the package is installed.
  if (const std::string package = InstalledPath("python"); IsDirectory(package)) {
    const std::string others = EnvironmentVariable("PYTHONPATH");
    Export("PYTHONPATH", others.empty() ? package : absl::StrCat(package, ":", others));
  }
  return ExportDevice(request);
}

absl::Status ExecuteCommand(const Arguments& arguments, const JoinTarget& target,
                            const DeviceRequest& request) {
  std::vector<std::string> command = arguments.positional;
  ASSIGN_OR_RETURN(command[0], FindProgram(command[0]));
  RETURN_IF_ERROR(ExportFlags(arguments, target, request));
  // The command would inherit the signals that this program ignores.
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  return Execute(command);
}

// Runs this program again without --follow, so that this process's environment stays as it is
// for the next time. Returns the child once it has ended.
absl::StatusOr<Child> RunChild(const Arguments& arguments, MetricsStandIn& stand_in) {
  std::vector<std::string> words = {ProgramPath("shoal-worker")};
  for (const auto& [name, value] : arguments.flags) {
    if (name != "follow" && name != "idle-when-done") {
      words.push_back(name == "supervised" ? "--supervised" : absl::StrCat("--", name, "=", value));
    }
  }
  words.emplace_back("--");
  words.insert(words.end(), arguments.positional.begin(), arguments.positional.end());
  RETURN_IF_ERROR(stand_in.OfferPort());
  const absl::Cleanup offer_ender = [&] { stand_in.TakePortBack(); };
  ASSIGN_OR_RETURN(Child child, Child::Start(words, ""));
  for (int passed_on = 0; child.Running(); absl::SleepFor(absl::Milliseconds(20))) {
    if (std::exchange(passed_on, StopSignalCount()) != StopSignalCount()) {
      child.Signal(StopSignal());
    }
    stand_in.YieldIfClaimed();
  }
  return child;
}

absl::Status RunOnce(const Arguments& arguments, MetricsStandIn& stand_in) {
  ASSIGN_OR_RETURN(const Child child, RunChild(arguments, stand_in));
  if (child.exit_status() == 0 || StopSignal() != 0) return absl::OkStatus();
  const bool refused = child.exit_status() == 2;
  return {refused ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kUnknown,
          absl::StrCat(Quoted(arguments.positional[0]), " ", child.Ending())};
}

}  // namespace

absl::Status RunScriptAsWorker(const Arguments& arguments, const JoinTarget& target,
                               const ExitPolicy& exit_policy, const DeviceRequest& request) {
  ASSIGN_OR_RETURN(MetricsStandIn stand_in, MetricsStandIn::Start(arguments));
  if (!exit_policy.follows() && !stand_in.is_needed()) {
    return ExecuteCommand(arguments, target, request);
  }
  CatchStopSignals();
  if (!exit_policy.follows()) {
    ASSIGN_OR_RETURN(const Child child, RunChild(arguments, stand_in));
    std::_Exit(child.exit_status());
  }
  ASSIGN_OR_RETURN(const absl::Duration timeout, WaitFlag(arguments));
  ASSIGN_OR_RETURN(const std::optional<Address> running, target.Await(timeout));
  return exit_policy.Proceed(running ? RunOnce(arguments, stand_in) : absl::OkStatus(),
                             running.has_value());
}

}  // namespace shoal
