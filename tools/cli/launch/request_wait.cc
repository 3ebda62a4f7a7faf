#include "tools/cli/launch/request_wait.h"

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kFirstAnswerTime = absl::Seconds(5);
// Within this time `train` has replaced a first server that died or froze.
constexpr absl::Duration kLongestSilence = absl::Minutes(1);
constexpr absl::Duration kReminderInterval = absl::Seconds(15);

}  // namespace

absl::StatusOr<absl::Duration> RequestWaitFlag(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const int seconds, arguments.IntegerFlag("wait", 600, 0, 1'000'000'000));
  return absl::Seconds(seconds);
}

void RequestWait::NoteAnswer(std::optional<std::string> awaited) {
  answered_at_ = absl::Now();
  awaited_ = std::move(awaited);
}

absl::Status RequestWait::Pause(const JoinTarget::Location& location) {
  const absl::Duration longest_silence =
      answered_at_ ? kLongestSilence
                   : kFirstAnswerTime + kTimePerAddress * (std::ssize(location.addresses) - 1);
  if (silence() > longest_silence) {
    return absl::DeadlineExceededError(absl::StrCat(
        "no answer from the coordinator of ", job_, " for ", absl::ToInt64Seconds(longest_silence),
        " s; it has died, is frozen, or is out of reach"));
  }
  const absl::Duration limit = timeout_ == absl::ZeroDuration() ? kLongestSilence : timeout_;
  if (absl::Now() - began_ > limit) {
    return absl::DeadlineExceededError(absl::StrCat(
        "waited ", absl::FormatDuration(limit), " (--wait) for ",
        awaited_.value_or("the job to take the request"), awaited_ ? "; the request stands" : ""));
  }
  if (awaited_ && absl::Now() - reminded_at_ > kReminderInterval) {
    reminded_at_ = absl::Now();
    Log("waiting for " + *awaited_);
  }
  absl::SleepFor(asked_at_ + kAskInterval - absl::Now());
  asked_at_ = absl::Now();
  return absl::OkStatus();
}

}  // namespace shoal::cli
