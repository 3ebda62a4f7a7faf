// shoal-worker

#include <cstdlib>

#include "common/base/command/command.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/exit_policy.h"
#include "worker/backend/cpu/idle_threads.h"
#include "worker/backend/device_choice.h"
#include "worker/backend/plugin/nccl_defaults.h"
#include "worker/built_in_worker.h"
#include "worker/client/client.h"
#include "worker/script_launcher.h"

namespace shoal {
namespace {

constexpr std::string_view kUsage = R"(--join HOST:PORT|RUN_DIR [-- COMMAND ...]

Computes gradients for a job, whose config it gets from the coordinator. It may start before the
servers do. With model.type external, COMMAND is the script that has the model, such as
`python train.py`, and shoal.join in it follows these flags.)";

absl::Status Run(const Arguments& arguments) {
  const std::optional<std::string> join = arguments.Flag("join");
  if (!join || arguments.positional.size() > arguments.after_dashes) {
    return absl::InvalidArgumentError(
        "give --join and no config, and put -- before a script's command; see shoal-worker --help");
  }
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(*join, KeyFileFlag(arguments)));
  ASSIGN_OR_RETURN(const ExitPolicy exit_policy, ExitPolicy::FromFlags(arguments, target));
  ASSIGN_OR_RETURN(const int threads, ThreadsFlag(arguments));
  ASSIGN_OR_RETURN(const absl::Duration join_timeout, WaitFlag(arguments));
  ASSIGN_OR_RETURN(const DeviceRequest request,
                   ParseDeviceRequest(arguments.Flag("device").value_or("auto")));
  if (arguments.after_dashes > 0) return RunScriptAsWorker(arguments, target, exit_policy, request);
  // A missing GPU is reported now, and not after the wait for the coordinator.
  if (request.kind == DeviceKind::kCuda) RETURN_IF_ERROR(ChooseDevice(request).status());

  CatchStopSignals();
  Labels labels{.name = arguments.Flag("name").value_or(""),
                .supervised = arguments.Flag("supervised").has_value()};
  ASSIGN_OR_RETURN(labels.metrics, ServeMetricsIfAsked(arguments));
  // This thread may be minutes from the end of a download or a lease when the job ends.
  auto exit_at_once = [&](const absl::Status& outcome, bool was_member) {
    std::_Exit(Conclude(exit_policy.Proceed(outcome, was_member)));
  };
  ASSIGN_OR_RETURN(const std::unique_ptr<worker::Client> client,
                   worker::Client::Join(target, {.join_timeout = join_timeout,
                                                 .on_end = exit_at_once,
                                                 .labels = labels,
                                                 .network_threads = threads}));
  return client ? worker::RunBuiltInWorker(*client, request, threads)
                : exit_policy.Proceed(absl::OkStatus(), /*was_member=*/false);
}

Command WorkerCommand() {
  return {.name = "shoal-worker",
          .usage = kUsage,
          .takes_more_words = true,
          .flags = {{"join", "HOST:PORT|RUN_DIR", "the job's first server, or its folder"},
                    {"device", "DEVICE",
                     "auto, cpu, cuda or cuda:0,1 (default: auto, which follows the job)"},
                    {"threads", "N", "for computing and sending (default: all cores)"},
                    {"wait", "SECONDS", "how long to wait for the coordinator (default: 600)"},
                    kKeyFileFlag,
                    kMetricsFlag,
                    kNameFlag,
                    {"supervised", "", "given by `shoal train` to the workers that it waits for"},
                    {"follow", "",
                     "with RUN_DIR: when the job stops, wait for it to resume, and join it again"},
                    {"idle-when-done", "",
                     "as --follow, and once the job is done wait for a signal rather than exit"}},
          .run = Run};
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) {
  shoal::cpu::RestartUnlessIdleThreadsSleep(argv);
  shoal::SetNcclDefaults();
  shoal::InitProcess();
  return shoal::RunCommand(shoal::WorkerCommand(), argc, argv);
}
