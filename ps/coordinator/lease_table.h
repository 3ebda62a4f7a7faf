#ifndef PS_COORDINATOR_LEASE_TABLE_H_
#define PS_COORDINATOR_LEASE_TABLE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/scoring/tally.h"
#include "ps/coordinator/pace.h"
#include "ps/coordinator/soonest_shares.h"
#include "ps/coordinator/turns.h"

namespace shoal::ps {

// Cuts rounds of work into leases, sized to each worker's speed and the samples' lengths, and knows
// who holds which. Several workers may hold one lease; the first result counts. Rounds close in the
// order in which they were opened. Times are Node::awake.
class LeaseTable {
 public:
  struct Options {
    int64_t grain = 1;       // Leases begin at multiples of this.
    int64_t open_steps = 1;  // How many steps may be under way at once.
  };
  struct FinishedRound {
    Lease whole;
    Tally tally;
    int workers;                      // How many workers' results counted.
    std::vector<int> unused_tensors;  // The tensors that none of the leases used.
    bool ends_job;                    // A lease's result has asked that the job end.
    Means logged;                     // The means of a step's leases.
  };
  struct Suspect {
    Lease lease;
    int failures;
  };

  explicit LeaseTable(const Options& options) : options_(options) {}

  // Call before any worker is added.
  void set_grain(int64_t grain) { options_.grain = grain; }

  // A `warm` worker has computed before, so it needs no probe before it gets a share.
  void AddWorker(PeerId worker, bool warm = false);
  bool Has(PeerId worker) const { return places_.contains(worker); }
  // The worker's lease goes, whole, to the next idle one. If it `failed` on a lease that is still
  // needed, returns that, with the number of workers that have.
  std::optional<Suspect> RemoveWorker(PeerId worker, bool failed = false);
  int workers() const { return static_cast<int>(workers_.size()); }

  // See Turns.
  void ExpectWorker(absl::Duration now, absl::Duration wait) { turns_.ExpectWorker(now, wait); }
  // Where the leases of the oldest round begin, if it is leased in turns and is not finished.
  std::vector<int64_t> TurnBegins() const;

  // `whole` covers all samples of the round. No lease has more than `largest_lease`, or one grain.
  // A lease is left to its holder for `patience`, however slow that looks.
  void Open(const Lease& whole, int64_t largest_lease = INT32_MAX, absl::Duration patience = {});
  bool empty() const { return rounds_.empty(); }
  // Forgets every round and lease, at the end of a term.
  void Clear();

  // Gives idle workers new leases, or copies of overdue ones, and returns those workers. Among
  // many workers, a few that have just become idle may be left for a call some milliseconds later.
  std::vector<PeerId> Assign(absl::Duration now);

  // A worker holds a lease until it reports on it, even if its round has closed.
  std::optional<Lease> LeaseOf(PeerId worker) const;
  double SpeedOf(PeerId worker) const { return workers_[places_.at(worker)].pace.speed(); }
  // Whether the oldest round lacks a lease that the worker holds.
  bool Awaits(PeerId worker) const;

  // Ignores a result for any lease but the one that the worker holds.
  void Finish(PeerId worker, const LeaseResult& result, absl::Duration now);

  // The scores of the next lease of the oldest round, if that is an evaluation and has the result.
  // The scores thus come in the order of the rows, each once.
  std::optional<LeaseResult> TakeNextScores();

  // The kind of the oldest round, if all its leases have results.
  std::optional<LeaseKind> FinishedKind() const;
  // Returns the oldest round if it is finished, in a time that grows with its number of leases.
  std::optional<FinishedRound> Finished() const;
  void CloseOldest();

 private:
  struct Worker {
    PeerId id;
    Pace pace;
    bool probing = false;
    bool needed = false;  // The worker is among the Piece::holders of a lease without a result.
    std::optional<Lease> lease;
    size_t piece = 0;  // The lease's place in Round::pieces.
    absl::Duration given_at;
    double work = 0;  // The Piece::work of its lease.
  };
  struct Piece {
    Lease lease;
    double work = 0;  // The lease's size in samples of the step's mean length.
    std::optional<Tally> tally;
    PeerId finisher = 0;  // The worker whose result counted.
    // The workers that hold the lease, other than as a probe.
    absl::InlinedVector<PeerId, 1> holders;
    int failures = 0;
    // When the newest holder got the lease, and that worker's speed.
    absl::Duration given_at;
    double speed = 0;
    absl::Duration review_at;  // The lease needs no other holder before this time.
  };
  struct Round {
    Lease whole;
    int64_t largest_lease;
    absl::Duration patience;
    std::vector<double> costs;  // Each sample's cost, with a mean of 1. Empty if not known.
    int64_t leased = 0;         // Samples before this one are in a piece.
    size_t taken = 0;           // TakeNextScores has given the pieces before this one.
    int64_t finished = 0;
    std::vector<Piece> pieces;        // In the order of the samples, in which tallies add.
    std::map<size_t, Scores> scores;  // Each piece's scores, until TakeNextScores takes them.
    // No later than the Piece::review_at of any piece without a result.
    absl::Duration review_at = absl::InfiniteDuration();
    std::vector<int> unused_tensors;  // The tensors that no finished lease used.
    bool ends_job = false;
    Means logged;
    bool in_turns = false;  // See Turns.
  };
  // The workers that may get a share of a round.
  struct Ranking {
    std::vector<std::pair<double, PeerId>> idle;  // With their speeds, which rise.
    std::vector<Taker> busy;  // The workers that will come back for more of a sync step.
    bool measured = false;    // Until a worker has been measured, all speeds are 1.
    double total_speed = 0;
    double slowest_useful = 0;
  };

  Worker& At(PeerId worker) { return workers_[places_.at(worker)]; }
  // Returns null unless the worker holds a lease that has no result yet, and whose round is open.
  Round* RoundThatNeeds(const Worker& worker);
  void Give(Worker& worker, Round& round, size_t piece, bool probe, absl::Duration now);
  // Makes a worker that holds a lease idle.
  void TakeBack(Worker& worker);
  // Records that nothing waits for the piece's holders any more.
  void ReleaseHolders(Piece& piece);
  void Cut(Round& round, absl::Duration now);
  bool IsSyncStep(const Round& round) const {
    return round.whole.kind == LeaseKind::kTrain && options_.open_steps == 1;
  }
  Ranking Rank(const Round& round, absl::Duration now) const;
  // How many grains of `round` the idle workers are to divide now. Drops those that are not needed.
  int64_t UnitsToCut(const Round& round, Ranking& ranking) const;
  // The shares of the idle workers in the next `units` of `round`, which may leave some for the
  // busy.
  std::vector<int64_t> Divide(const Round& round, int64_t units, const Ranking& ranking) const;
  // How long it will be before a worker of that `speed` is likely to have finished its lease.
  double BusySeconds(const Worker& worker, double speed, absl::Duration now) const;
  void NoteLengths(const LeaseResult& result);
  void RunAgain(absl::Duration now);

  Options options_;
  std::vector<Worker> workers_;
  absl::flat_hash_map<PeerId, size_t> places_;  // Each worker's place in `workers_`.
  int idle_ = 0;                                // How many workers hold no lease.
  std::deque<Round> rounds_;
  // The samples' lengths in each step that is not open yet, with 0 where nobody has told.
  std::map<int64_t, std::vector<uint16_t>> coming_lengths_;
  Turns turns_;
  absl::Duration usual_overhead_;
  absl::Duration next_review_;
  // What has happened since Assign last looked at all workers.
  int results_ = 0;
  bool opened_ = false;
  std::vector<PeerId> given_;  // The workers that the running Assign will return.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_LEASE_TABLE_H_
