#include "common/protocol/transport/exit_policy.h"

#include "absl/time/clock.h"
#include "common/base/process/process.h"

namespace shoal {

absl::StatusOr<ExitPolicy> ExitPolicy::FromFlags(const Arguments& arguments,
                                                 const JoinTarget& target) {
  ExitPolicy exit_policy;
  exit_policy.target_ = target;
  exit_policy.idles_ = arguments.Flag("idle-when-done").has_value();
  exit_policy.follows_ = exit_policy.idles_ || arguments.Flag("follow").has_value();
  if (exit_policy.follows_ && !target.is_folder()) {
    return absl::InvalidArgumentError(
        "--follow and --idle-when-done need --join RUN_DIR, where the job's state can be read");
  }
  return exit_policy;
}

absl::Status ExitPolicy::Proceed(absl::Status outcome, bool was_member) const {
  const bool lost_the_job =
      was_member && (absl::IsDeadlineExceeded(outcome) || absl::IsAborted(outcome));
  if (!follows_ || StopSignal() != 0 || !(outcome.ok() || lost_the_job)) return outcome;
  if (!outcome.ok()) Log(outcome.message());
  // The coordinator writes how the job ended only after its members have left.
  if (target_.Locate().state == JobState::kRunning) absl::SleepFor(absl::Seconds(1));
  if (target_.Locate().state != JobState::kFinished || (idles_ && was_member)) {
    return RestartProcess();
  }
  if (!idles_) return absl::OkStatus();
  // A finished job may be made longer, or another begun in its folder.
  IdleUntilSignal([this] { return target_.Locate().state != JobState::kFinished; });
  return RestartProcess();
}

void IdleUntilSignal(absl::FunctionRef<bool()> needed) {
  Log("nothing is left to do; idling until a signal (--idle-when-done)");
  while (StopSignal() == 0 && !needed()) absl::SleepFor(absl::Milliseconds(500));
}

}  // namespace shoal
