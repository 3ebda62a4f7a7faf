#ifndef PS_COORDINATOR_WAIT_WATCH_H_
#define PS_COORDINATOR_WAIT_WATCH_H_

#include <string>
#include <vector>

#include "ps/coordinator/context.h"
#include "ps/coordinator/lifecycle.h"

namespace shoal::ps {

// How long an ended job waits for its members to leave.
inline constexpr absl::Duration kEndGrace = absl::Seconds(3);

// Knows whom the job is waiting for, says so from time to time, and gives up after too long.
class WaitWatch {
 public:
  WaitWatch(Context& context, Lifecycle& lifecycle) : context_(context), lifecycle_(lifecycle) {}

  // Names the member that is needed and not there, or is empty.
  std::string Vacancy() const;
  // Names everyone and everything that holds the job up.
  std::vector<std::string> Awaited() const;

  void OnLeaseFinished() { progressed_at_ = context_.awake; }
  // Call both regularly.
  void CheckVacancy();
  void ReportLongWait();
  // Call regularly, before ReportLongWait: an activity that gets on is no long wait.
  void ReportLongActivity();

 private:
  Context& context_;
  Lifecycle& lifecycle_;
  absl::Duration staffed_at_;  // When the job last had no vacancy.
  absl::Duration reminded_at_ = -absl::InfiniteDuration();
  absl::Duration progressed_at_;  // When a needed lease last ended, or an activity got on.
  absl::Duration next_report_;
  Activity activity_;  // As ReportLongActivity last saw it, with no name if there was none.
  absl::Duration activity_since_;
  absl::Duration next_activity_report_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_WAIT_WATCH_H_
