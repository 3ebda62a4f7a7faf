#ifndef TOOLS_CLI_LAUNCH_REQUEST_WAIT_H_
#define TOOLS_CLI_LAUNCH_REQUEST_WAIT_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "common/base/process/arguments.h"
#include "common/protocol/transport/join_target.h"

namespace shoal::cli {

// Reads --wait, for which 0 means: only until the job has taken the request.
absl::StatusOr<absl::Duration> RequestWaitFlag(const Arguments& arguments);

// The pace, deadlines and reminders of a command that waits for a job to carry out its request.
class RequestWait {
 public:
  static constexpr absl::Duration kAskInterval = absl::Milliseconds(100);

  // `job` is the user's name for it, and `timeout` is --wait.
  RequestWait(std::string job, absl::Duration timeout) : job_(std::move(job)), timeout_(timeout) {}

  // `awaited` describes what the job is doing about the request, once it has taken it.
  void NoteAnswer(std::optional<std::string> awaited);
  // Whether the job has taken the request, and --wait asks for no more than that.
  bool is_over() const { return timeout_ == absl::ZeroDuration() && awaited_.has_value(); }
  absl::Duration silence() const { return absl::Now() - answered_at_.value_or(began_); }

  // Sleeps until the next question is due, and now and then says what is awaited. Fails if the job
  // at `location` has been silent for too long, or the timeout has passed.
  absl::Status Pause(const JoinTarget::Location& location);

 private:
  std::string job_;
  absl::Duration timeout_;
  absl::Time began_ = absl::Now();
  absl::Time asked_at_ = began_;
  absl::Time reminded_at_ = absl::InfinitePast();
  std::optional<absl::Time> answered_at_;
  std::optional<std::string> awaited_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_REQUEST_WAIT_H_
