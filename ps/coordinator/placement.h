// Decides, at the start of a term, which server holds which slot and where its copies come from.
#ifndef PS_COORDINATOR_PLACEMENT_H_
#define PS_COORDINATOR_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/config/cluster_config.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// A server that has been fenced, and what it holds.
struct Candidate {
  PeerId id;
  ShardReport report;
  std::string host;
  bool hosted = false;  // The server lies in a worker's process; see Hello::hosted_by.
  // False while that worker is not admitted, since it may be refused or be on its way out.
  bool may_fill_vacancy = true;
};

struct Placement {
  Commit start;
  std::vector<PeerId> slots;                 // 0 where there were too few servers.
  std::vector<std::vector<PeerId>> sources;  // The ShardSetup::sources of each slot.
  // Names for each shard a server that has `start` as soon as it is set up. Empty if none has.
  std::vector<PeerId> holders;

  // Returns -1 for a spare.
  int SlotOf(PeerId server) const;
};

// Whether a shard has both its copies on one host, although the servers are on several.
bool CopiesShareAHost(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                      const Placement& placement);

// Whether a slot goes to a server that no worker hosts and that has none of the slot's copies.
bool FillsVacancyOnHost(absl::Span<const Candidate> candidates, const Placement& placement);

// Both functions below give a vacant slot to a candidate that keeps each shard's copies on
// different hosts, among those to a hosted one, and among those to the earliest. The candidates
// left over are spares.

// Goes on from the newest version of which every shard has a copy, finishing a commit that only
// some have applied. Nothing if there is no such version. `decided` is the coordinator's own last
// commit; for `live_term`, see Terms.
std::optional<Placement> PlaceOnSurvivors(const ClusterConfig& cluster,
                                          absl::Span<const Candidate> candidates,
                                          uint64_t live_term, const Commit& decided);

// Goes back to `checkpoint`, or without one to the initial weights.
Placement PlaceAfresh(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                      const std::optional<Commit>& checkpoint);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_PLACEMENT_H_
