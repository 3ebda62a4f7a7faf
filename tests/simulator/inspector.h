#ifndef TESTS_SIMULATOR_INSPECTOR_H_
#define TESTS_SIMULATOR_INSPECTOR_H_

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "common/protocol/messages.h"
#include "ps/shard/shard_node.h"
#include "tests/simulator/history.h"
#include "tests/simulator/int8_checker.h"
#include "tests/simulator/ledger.h"

namespace shoal::simulator {

// Looks into shards and workers as they run, keeps the ledger, and fails the world when what they
// hold is not what the ledger and the history say.
class Inspector {
 public:
  // The references must outlive the object.
  Inspector(World& world, const Scenario& scenario, const ToyModel& model, Ledger& ledger,
            History& history)
      : world_(world), scenario_(scenario), model_(model), ledger_(ledger), history_(history) {}

  // `cause` is the message that the sender was given just before, if any.
  void OnSent(const Message& message, const Message* cause);
  // Call after everything that a server does, once its messages have been sent.
  void Inspect(const ps::ShardNode& server);
  // A worker is about to compute `lease` from `weights`.
  void OnRead(PeerId worker, const Lease& lease, absl::Span<const float> weights);
  // The worker has also read `rows` for that lease. Call after any OnRead.
  void OnRowsRead(PeerId worker, const Lease& lease, const RowValues& rows);

  // The servers of the newest placement.
  const std::vector<Endpoint>& slots() const { return slots_; }

 private:
  struct Server {
    uint64_t placed_term = 0;
    // Each copy as last inspected: its term, its version, and whether it was summed.
    std::array<std::tuple<uint64_t, int64_t, bool>, 2> seen;
  };
  // The bounds on the oldest version among a worker's weights and rows. A skipped step changes no
  // bit, so the weights alone do not always tell.
  struct Read {
    Lease lease;
    int64_t at_least;
    int64_t at_most;
  };

  void CountPlacement(const ShardSetup& setup);
  void CheckSources(const ShardSetup& setup);
  void CheckBackedUp(PeerId server, const ShardReport& report);
  // The oldest version that `lease` may read.
  int64_t OldestAllowed(const Lease& lease) const;
  // Narrows `read` by the versions that `matches`, and returns false if there is none.
  bool Narrow(Read& read, absl::FunctionRef<bool(const Version&)> matches) const;
  void CheckClaim(PeerId worker, const Lease& lease, int64_t read_version);
  void CheckSum(PeerId server, uint64_t term, const ps::Shard& shard);
  void CheckRowSum(PeerId server, uint64_t term, const ps::Shard& shard);
  void CheckState(PeerId server, const ps::Shard& shard);

  World& world_;
  const Scenario& scenario_;
  const ToyModel& model_;
  Ledger& ledger_;
  History& history_;
  Int8Checker int8_{world_, scenario_, model_, history_};
  std::map<PeerId, Server> servers_;
  std::map<PeerId, Read> reads_;
  std::set<std::tuple<uint64_t, int64_t, int>> backed_up_;  // Term, step and chunk.
  std::map<uint64_t, int> slot_counts_;                     // How many slots each term has.
  uint64_t slots_term_ = 0;
  std::vector<Endpoint> slots_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_INSPECTOR_H_
