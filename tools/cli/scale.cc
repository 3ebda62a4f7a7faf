#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/limits.h"
#include "common/protocol/transport/cluster_file.h"
#include "common/protocol/transport/join_target.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/request_wait.h"
#include "tools/cli/launch/scale_request.h"
#include "tools/cli/launch/status_client.h"
#include "tools/cli/supervisor/events.h"

namespace shoal::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kUsage = R"(RUN_DIR|HOST:PORT [--workers N] [--servers N]

--workers grows or shrinks the workers of a running `shoal train` or `shoal run`, and needs RUN_DIR.
0 pauses the job. Workers that joined by hand are neither counted nor touched. A script that has
started its own job counts as one worker, and always stays.

--servers moves a running job's weights and tables to N servers, between two steps, and waits until
that is done. `shoal train` and `shoal run` start the servers that are missing; in any other job,
start them with `shoal server --join`. Servers that are no longer needed exit.)";

absl::Status NoRun(const std::string& name) {
  return absl::InvalidArgumentError(name + " is not a run's folder: it has no cluster.json");
}

absl::Status CheckRunning(const std::string& run_dir, JobState state) {
  if (state == JobState::kRunning) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the job in ", run_dir, " has ", JobStateName(state)));
}

absl::Status ScaleWorkers(const std::string& run_dir, int workers) {
  const std::optional<ClusterFile> cluster = ReadClusterFile(run_dir);
  if (!cluster) return NoRun(run_dir);
  RETURN_IF_ERROR(CheckRunning(run_dir, cluster->state));
  // A supervisor gives its first server this name, so a job without it has nobody to ask.
  if (!cluster->servers.empty() && cluster->servers.front().name != ProcessSpec().name()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the job in ", run_dir, " was started by hand, and so are its workers: add one with ",
        "`shoal worker --join`, or remove one by sending it SIGTERM"));
  }
  RETURN_IF_ERROR(RequestScale(run_dir, workers));
  std::cout << "scaling to " << Counted(workers, "worker") << "\n" << std::flush;
  return absl::OkStatus();
}

// Describes what a job that has heard the request for `servers` still has to do, or returns nothing
// if it is done. `is_first` says that `status` is the answer to the request itself.
absl::StatusOr<std::optional<std::string>> Awaited(const Json& status, int servers, bool is_first) {
  const int shards = status.at("shards");
  const int wanted = status.at("wanted_shards");
  if (shards == servers && wanted == servers && !status.at("resizing").get<bool>()) {
    return std::nullopt;
  }
  if (status.at("phase") == "ending") {
    return absl::FailedPreconditionError("the job is ending, so its servers stay as they are");
  }
  const Json& refusal = status.at("scale_refusal");
  const int64_t missing = servers - std::ssize(status.at("servers"));
  // A job that has stopped waiting for servers still wants them, and they may have come since.
  const bool stands = wanted == servers;
  if (!refusal.is_null() && refusal.at("servers") == servers && (!stands || missing > 0)) {
    return absl::Status(
        is_first && !stands ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
        absl::StrCat("the job has not gone to ", Counted(servers, "server"), ": ",
                     Printable(refusal.at("cause").get<std::string>()),
                     stands ? "; the request stands" : ""));
  }
  if (!stands) {
    return absl::AbortedError(
        absl::StrCat("the job now wants ", Counted(wanted, "server"),
                     ", after another request or a server's coming or going"));
  }
  if (missing > 0) return absl::StrCat(Counted(missing, "more server"), " to join");
  const std::vector<std::string> whom = status.at("awaited");
  const Json& activity = status.at("activity");
  return Printable(absl::StrCat("the job to move to ", Counted(servers, "server"),
                                activity.is_null() ? "" : "; it is " + activity.get<std::string>(),
                                whom.empty() ? "" : "; it waits for ", absl::StrJoin(whom, ", ")));
}

absl::StatusOr<JoinTarget::Location> LocateRunning(const std::string& name,
                                                   const JoinTarget& target) {
  JoinTarget::Location location = target.Locate();
  RETURN_IF_ERROR(CheckRunning(name, location.state.value_or(JobState::kRunning)));
  if (location.addresses.empty()) return NoRun(name);
  RETURN_IF_ERROR(location.key.status());
  return location;
}

// Returns the id of the job that answers, so that no later one at its address gets the request.
absl::StatusOr<uint64_t> FindJob(const std::string& name, const JoinTarget& target,
                                 RequestWait& wait) {
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  for (;;) {
    ASSIGN_OR_RETURN(const JoinTarget::Location location, LocateRunning(name, target));
    if (client.Ask(location, RequestWait::kAskInterval)) break;
    if (!target.knows_key()) RETURN_IF_ERROR(client.Refusal());
    RETURN_IF_ERROR(wait.Pause(location));
  }
  wait.NoteAnswer(std::nullopt);
  return client.job();
}

absl::Status ScaleServers(const std::string& name, const JoinTarget& target, int servers,
                          absl::Duration timeout) {
  RequestWait wait(name, timeout);
  ASSIGN_OR_RETURN(const uint64_t job, FindJob(name, target, wait));
  // This client has asked nothing before, so none of its answers is older than the request.
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  for (bool was_heard = false;;) {
    ASSIGN_OR_RETURN(JoinTarget::Location location, LocateRunning(name, target));
    location.job = job;
    // A request that was repeated any longer would undo a later command's.
    const std::optional<std::string> answer =
        was_heard ? client.Ask(location, RequestWait::kAskInterval)
                  : client.Scale(location, {servers}, RequestWait::kAskInterval);
    if (answer) {
      const bool is_first = !std::exchange(was_heard, true);
      ASSIGN_OR_RETURN(std::optional<std::string> awaited,
                       Awaited(ParseOrderedJson(*answer), servers, is_first));
      if (!awaited) break;
      wait.NoteAnswer(std::move(awaited));
      if (wait.is_over()) {
        std::cout << "scaling to " << Counted(servers, "server") << "\n";
        return absl::OkStatus();
      }
    }
    RETURN_IF_ERROR(wait.Pause(location));
  }
  std::cout << "the job is on " << Counted(servers, "server") << "\n";
  return absl::OkStatus();
}

absl::Status Run(const Arguments& arguments) {
  const std::string& name = arguments.positional[0];
  if (!arguments.Flag("workers") && !arguments.Flag("servers")) {
    return absl::InvalidArgumentError("give --workers N, --servers N or both");
  }
  ASSIGN_OR_RETURN(const int workers, arguments.IntegerFlag("workers", 0, 0, kMaxLocalWorkers));
  ASSIGN_OR_RETURN(const int servers, arguments.IntegerFlag("servers", 1, 1, kMaxServers));
  ASSIGN_OR_RETURN(const absl::Duration timeout, RequestWaitFlag(arguments));
  if (arguments.Flag("workers")) RETURN_IF_ERROR(ScaleWorkers(name, workers));
  if (!arguments.Flag("servers")) return absl::OkStatus();
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(name, KeyFileFlag(arguments)));
  try {
    return ScaleServers(name, target, servers, timeout);
  } catch (const Json::exception& error) {
    return absl::DataLossError(absl::StrCat("cannot read the job's status: ", error.what()));
  }
}

}  // namespace

Command ScaleCommand() {
  return {
      .name = "shoal scale",
      .summary = "grow or shrink the workers or the servers of a running job",
      .usage = kUsage,
      .operand = "RUN_DIR or HOST:PORT",
      .flags = {{"workers", "N", "the new number of workers"},
                {"servers", "N", "the new number of servers"},
                {"wait", "SECONDS",
                 "how long to wait for the servers (default: 600); 0 only hands the request over"},
                kKeyFileFlag},
      .footer = "Exit status: 0 done; 2 bad input or key, or a refused number; 1 anything else.",
      .run = Run};
}

}  // namespace shoal::cli
