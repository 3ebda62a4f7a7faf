#ifndef PS_COORDINATOR_HOSTING_WAIT_H_
#define PS_COORDINATOR_HOSTING_WAIT_H_

#include <optional>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "ps/coordinator/placement.h"
#include "ps/coordinator/roster.h"

namespace shoal::ps {

// Decides how long a term keeps vacant slots for servers that workers may yet host. A slot stays
// with its server until that is lost, so filling it early would keep a shard off the GPU for good.
// Each term needs a new one.
class HostingWait {
 public:
  // Call regularly while a vacant slot would go to a server that no worker hosts. Returns whether
  // to put that off. The wait has no limit of its own only while no worker is admitted, when the
  // job could not train anyway. `now` is Node::awake.
  bool Lasts(const Config& config, const Roster& roster, absl::Span<const Candidate> candidates,
             absl::Duration now);

 private:
  std::optional<absl::Duration> stalled_since_;  // Since when an admitted worker has been waiting.
  absl::Duration expected_at_;                   // When a hosted server was last likely to come.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_HOSTING_WAIT_H_
