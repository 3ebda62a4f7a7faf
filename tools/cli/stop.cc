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
#include "common/protocol/transport/join_target.h"
#include "ps/checkpoint/checkpoint.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/request_wait.h"
#include "tools/cli/launch/status_client.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(RUN_DIR|HOST:PORT [--finish]

Stops a job with a checkpoint, from which the same `shoal train` resumes, and waits for its end.)";

// Within this time after a coordinator's last answer, its folder has the job's end.
constexpr absl::Duration kRecordingTime = absl::Seconds(5);
// A coordinator that has told its outcome and is then silent for so long has exited.
constexpr absl::Duration kExitTime = absl::Milliseconds(500);

absl::Status Succeed(std::string_view line) {
  std::cout << Printable(line) << "\n";
  return absl::OkStatus();
}

// Reports the end of the job in a folder. `outcome` is what its coordinator said, if anything.
absl::Status ReportState(const std::string& run_dir, JobState state, bool finish,
                         const std::optional<absl::Status>& outcome) {
  if (state == JobState::kFinished) return Succeed("the job is done");
  const std::vector<int64_t> steps = ps::CheckpointSteps(run_dir);
  const std::string checkpoint =
      steps.empty() ? "no checkpoint" : absl::StrCat("a checkpoint of step ", steps[0]);
  if (state == JobState::kFailed) {
    return absl::AbortedError(
        absl::StrCat("the job has failed, with ", checkpoint,
                     outcome ? absl::StrCat(": ", outcome->message())
                             : absl::StrCat("; see ", run_dir, "/logs/server-0.log")));
  }
  if (!finish) return Succeed("the job has stopped, with " + checkpoint);
  return absl::FailedPreconditionError(
      absl::StrCat("the job has stopped, with ", checkpoint,
                   "; resume it and then finish it, or make a model with `shoal export`"));
}

absl::Status ReportOutcome(const absl::Status& outcome, bool finish) {
  if (outcome.ok()) return Succeed("the job is done");
  if (absl::IsCancelled(outcome) && !finish) return Succeed(outcome.message());
  return absl::AbortedError(absl::StrCat(
      finish ? "the job did not finish: " : "the job has failed: ", outcome.message()));
}

// Describes what the job is doing about the request, once `json` shows that it was taken.
absl::StatusOr<std::optional<std::string>> Awaited(const std::string& json, bool finish) {
  try {
    const nlohmann::ordered_json status = ParseOrderedJson(json);
    const bool ending = status.at("phase") == "ending";
    if (!ending && !(finish && status.value("finishing", false))) return std::nullopt;
    const std::vector<std::string> whom = status.at("awaited");
    const nlohmann::ordered_json activity = status.value("activity", nlohmann::ordered_json());
    return absl::StrCat(finish && !ending ? "the job to evaluate and export" : "the job to end",
                        activity.is_null() ? "" : "; it is " + activity.get<std::string>(),
                        whom.empty() ? "" : "; it waits for ", absl::StrJoin(whom, ", "));
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(absl::StrCat("cannot read the job's status: ", error.what()));
  }
}

// The request is repeated to the end, so that a first server that is restarted hears it too.
absl::Status StopJob(const std::string& name, const JoinTarget& target, bool finish,
                     absl::Duration timeout) {
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  client.StopWith({finish});
  RequestWait wait(name, timeout);
  for (;;) {
    const JoinTarget::Location location = target.Locate();
    if (location.state.value_or(JobState::kRunning) != JobState::kRunning) {
      return ReportState(name, *location.state, finish, client.outcome());
    }
    if (location.addresses.empty() && client.job() == 0) {
      return absl::InvalidArgumentError(name + " is not a run's folder: it has no cluster.json");
    }
    if (!location.addresses.empty()) {
      RETURN_IF_ERROR(location.key.status());
      if (const auto answer = client.Ask(location, RequestWait::kAskInterval)) {
        ASSIGN_OR_RETURN(std::optional<std::string> awaited, Awaited(*answer, finish));
        wait.NoteAnswer(std::move(awaited));
        if (wait.is_over()) return Succeed("the job has taken the request");
      }
    }
    if (client.job() == 0 && !target.knows_key()) RETURN_IF_ERROR(client.Refusal());
    // A folder tells of the end itself, unless its disk is full or it has passed to a new run.
    if (client.outcome() && wait.silence() > (target.is_folder() ? kRecordingTime : kExitTime)) {
      return ReportOutcome(*client.outcome(), finish);
    }
    RETURN_IF_ERROR(wait.Pause(location));
  }
}

absl::Status Run(const Arguments& arguments) {
  const std::string& name = arguments.positional[0];
  ASSIGN_OR_RETURN(const absl::Duration timeout, RequestWaitFlag(arguments));
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(name, KeyFileFlag(arguments)));
  return StopJob(name, target, arguments.Flag("finish").has_value(), timeout);
}

}  // namespace

Command StopCommand() {
  return {
      .name = "shoal stop",
      .summary = "checkpoint and stop, or evaluate and export as if done",
      .usage = kUsage,
      .operand = "RUN_DIR or HOST:PORT",
      .flags = {{"finish", "", "end the job as if its last step were done: evaluate and export"},
                {"wait", "SECONDS",
                 "how long to wait for the end (default: 600); 0 only hands the request over"},
                kKeyFileFlag},
      .footer =
          "Exit status: 0 the checkpoint or the model is there, or with --wait 0 the request is "
          "taken;\n2 bad input or key; 1 anything else.",
      .run = Run};
}

}  // namespace shoal::cli
