#ifndef PS_COORDINATOR_STATUS_H_
#define PS_COORDINATOR_STATUS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "ps/coordinator/job.h"
#include "ps/coordinator/lease_table.h"
#include "ps/coordinator/placement.h"
#include "ps/coordinator/roster.h"

namespace shoal::ps {

// What the coordinator knows at one moment.
struct JobView {
  std::string_view phase;
  const std::optional<Job>& job;
  const std::optional<Placement>& placement;
  const Roster& roster;
  const LeaseTable& leases;
  Position position;
  uint64_t term;
  int64_t checkpoint_step;
  double seconds_per_step;
  std::string vacancy;  // Who is needed and not there; else empty.
  absl::Duration now;
  int64_t worker_joins;  // Since this coordinator started.
  std::optional<Lease> final_lease;
  bool finishing;  // An early finish has been asked for.
  bool waits_for_disk;
  bool last_worker_was_lost;  // The latest worker to go did so without a Goodbye.
};

// Whom or what the job is waiting for, for people.
std::vector<std::string> Awaited(const JobView& view);

// docs/running.md gives the fields.
std::string StatusJson(const JobView& view);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_STATUS_H_
