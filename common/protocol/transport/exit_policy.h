#ifndef COMMON_PROTOCOL_TRANSPORT_EXIT_POLICY_H_
#define COMMON_PROTOCOL_TRANSPORT_EXIT_POLICY_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/process/arguments.h"
#include "common/protocol/transport/join_target.h"

namespace shoal {

// What a joining process does when its part in a job is over: see --follow and --idle-when-done.
class ExitPolicy {
 public:
  static absl::StatusOr<ExitPolicy> FromFlags(const Arguments& arguments, const JoinTarget& target);

  bool follows() const { return follows_; }

  // Returns the outcome to exit with, or starts the process anew, which frees all that it held.
  // `was_member` says whether the coordinator had answered.
  absl::Status Proceed(absl::Status outcome, bool was_member) const;

 private:
  JoinTarget target_;
  bool follows_ = false;
  bool idles_ = false;
};

// Returns once a stop signal has come, or `needed` holds. Idling suits schedulers that restart
// whatever exits.
void IdleUntilSignal(absl::FunctionRef<bool()> needed);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_EXIT_POLICY_H_
