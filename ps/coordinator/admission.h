#ifndef PS_COORDINATOR_ADMISSION_H_
#define PS_COORDINATOR_ADMISSION_H_

#include <map>
#include <optional>

#include "common/protocol/node.h"
#include "ps/coordinator/context.h"
#include "ps/coordinator/membership.h"

namespace shoal::ps {

// Decides who may join: a process of the job's version, a server whose address leads to it, and a
// worker whose offer fits the job. The first offer settles what the job is.
class Admission {
 public:
  // `routes` are the coordinator's, which gets one for each address that is being probed.
  Admission(Context& context, Membership& membership, Routes& routes);

  void OnHello(PeerId id, const Hello& hello);
  void OnOffer(PeerId id, Peer& worker, const Offer& offer);
  // Drops the routes of servers that have joined or given up.
  void EndProbes();

 private:
  void ProbeAddress(PeerId id, const Peer& server);
  absl::Status ResolveJob(Offer first);

  Context& context_;
  Membership& membership_;
  Routes& routes_;
  std::optional<Welcome> welcome_;           // Made once for each config, since that is slow.
  std::map<PeerId, absl::Duration> probes_;  // When each server's address was first probed.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_ADMISSION_H_
