#ifndef TESTS_SIMULATOR_MOVE_CHECKER_H_
#define TESTS_SIMULATOR_MOVE_CHECKER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "common/protocol/messages.h"
#include "ps/coordinator/archive.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Follows the terms that move shards. It fails the world if a resize alone drops or repeats work,
// if a server fetches what it has, or if former copies go too early or stay too long.
class MoveChecker {
 public:
  // The references must outlive the object. `terms` is what the disk holds.
  MoveChecker(World& world, const Scenario& scenario, const ps::Terms& terms)
      : world_(world), scenario_(scenario), terms_(terms) {}

  void OnSent(const Message& message);
  void OnArrived(const Message& message);

  // Whether the newest term moves shards, and is not live yet.
  bool moving() const { return moving_term_ == terms_.newest && terms_.live < moving_term_; }
  // The servers of the live term, if every one of them keeps its copies through the move under way.
  std::optional<std::vector<Endpoint>> IntactGivers() const;
  bool HasFormerCopies(PeerId server) const { return former_.contains(server); }

 private:
  void OnSetup(const Message& message, const ShardSetup& setup);
  void OnReport(const Message& message, const ShardReport& report);
  void CheckFetch(PeerId server, const FetchState& fetch);
  void CheckRelease(const Message& message);

  World& world_;
  const Scenario& scenario_;
  const ps::Terms& terms_;
  std::map<uint64_t, std::vector<Endpoint>> slots_;  // The key is the term.
  uint64_t moving_term_ = 0;
  std::set<PeerId> handing_over_;  // The servers that were told to in moving_term_.
  // The newest version that a lease of each term may read.
  std::map<uint64_t, int64_t> newest_leased_;
  std::map<PeerId, Holding> former_;
  std::map<PeerId, uint64_t> known_live_;  // The last term that a server has heard to be live.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_MOVE_CHECKER_H_
