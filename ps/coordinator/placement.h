// Decides, at the start of a term, which server holds which slot and where its copies come from.
#ifndef PS_COORDINATOR_PLACEMENT_H_
#define PS_COORDINATOR_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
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
  bool leaves = false;  // The server is to hand its copies over, and to get no slot.
};

struct Placement {
  Commit start;
  std::vector<PeerId> slots;                 // 0 where there were too few servers.
  std::vector<std::vector<PeerId>> sources;  // The ShardSetup::sources of each slot.
  // Names for each shard a server that has `start` as soon as it is set up. Empty if none has.
  // While shards move, these are the shards of the earlier cut.
  std::vector<PeerId> holders;
  bool moves = false;  // Some copies are filled from `holders`, as ShardSetup::givers.
  // The servers whose ShardSetup has `from_former` set, and those whose has `hands_over`.
  std::vector<PeerId> from_former;
  std::vector<PeerId> handing_over;

  // Returns -1 for a spare.
  int SlotOf(PeerId server) const;
  // Whether the server in `slot` has one of that slot's copies already.
  bool Keeps(int slot) const;
};

// The last term in which steps could be committed. See Terms.
struct LiveTerm {
  uint64_t number = 0;
  int shards = 0;
};

// Whether a shard has both its copies on one host, although the servers are on several.
bool CopiesShareAHost(int replicas, absl::Span<const Candidate> candidates,
                      const Placement& placement);

// Whether a slot goes to a server that no worker hosts and that has none of the slot's copies.
bool FillsVacancyOnHost(absl::Span<const Candidate> candidates, const Placement& placement);

// The functions below give a vacant slot to a candidate that keeps each shard's copies on
// different hosts, among those to a hosted one, and among those to the earliest. The candidates
// left over are spares.

// Goes on from the newest version of which every shard has a copy, finishing a commit that only
// some have applied. Nothing if there is no such version. `decided` is the coordinator's own last
// commit. Copies count together only if they are of one cut, which is the placement's too. Among
// cuts that have the same version, that of the live term is taken.
std::optional<Placement> PlaceOnSurvivors(int replicas, absl::Span<const Candidate> candidates,
                                          const LiveTerm& live, const Commit& decided);

// Moves the copies that `from` goes on from to `shards` slots, and off the servers that leave.
// The first candidate keeps a slot, and then the servers of the lowest slots do. Each gets the slot
// in which most of its chunks stay, if that does not put a shard's copies on one host.
Placement Redistribute(int replicas, absl::Span<const Candidate> candidates, const Placement& from,
                       int shards);

// Goes back to `checkpoint`, or without one to the initial weights.
Placement PlaceAfresh(int shards, int replicas, absl::Span<const Candidate> candidates,
                      const std::optional<Commit>& checkpoint);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_PLACEMENT_H_
