#ifndef PS_SHARD_SHARD_LEDGER_H_
#define PS_SHARD_SHARD_LEDGER_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// The bookkeeping of one copy of a shard: its version, the leases that each open step has absorbed,
// and the version that is held for a checkpoint. It touches no values, and tells its owner what to
// do with them. Not thread-safe.
//
// State is filled and held in parts, and a step's gradient is added up in sums, each of which needs
// every lease once. A shard has a part for each chunk and bucket, a sum for each trained chunk, and
// one sum for the rows of all trained tables.
class ShardLedger {
 public:
  struct Options {
    int parts = 0;
    int sums = 0;
    int64_t first_version = 0;  // The version once every part is filled.
    int64_t open_steps = 1;     // How many steps past the version accept leases.
  };

  // Where a lease comes among those of one sum.
  struct Arrival {
    bool first;
    bool last;
  };

  explicit ShardLedger(const Options& options);

  int64_t first_version() const { return options_.first_version; }
  // The last step committed; -1 until every part is filled.
  int64_t version() const { return version_; }

  // Records that `part` is filled. Returns false if it already was.
  bool Fill(int part);
  bool IsFilled(int part) const { return filled_[part]; }

  // Whether `step` is open or committed. A push for any other step must be sent again later.
  bool Accepts(int64_t step) const {
    return version_ >= 0 && step <= version_ + options_.open_steps;
  }

  // Records that `sum` takes `lease`, whose step must be accepted. Returns nothing if the values
  // must not be added: the step is committed, or the sum has the lease already or no room for it.
  // That makes it safe to hand a dead worker's lease to another.
  std::optional<Arrival> Absorb(int sum, const Lease& lease, int64_t read_version);

  // Whether each sum of the step after version() has every lease.
  bool summed() const;
  // The oldest version from which a lease of the summed step was computed.
  int64_t oldest_read() const;

  // Moves to version `step` if that is the summed step, and returns whether it did.
  bool Commit(int64_t step);
  void DiscardOpenSteps() { open_steps_.clear(); }

  // Holds the parts of `version` from `first_part` on, if it is current or held already; otherwise
  // holds nothing. A released part stays released. Returns true if a new hold begins.
  bool SetHold(std::optional<int64_t> version, int first_part);
  // The number of parts if nothing is held.
  int first_held_part() const { return first_held_part_; }
  bool IsHeld(int part, int64_t version) const {
    return version == held_version_ && part >= first_held_part_;
  }

 private:
  struct Sum {
    absl::flat_hash_set<int64_t> leases;  // Their first samples: a step's leases never overlap.
    int64_t samples = 0;
    bool complete = false;
  };
  struct Step {
    std::vector<Sum> sums;
    int complete_sums = 0;
    int64_t oldest_read = std::numeric_limits<int64_t>::max();
  };

  Options options_;
  std::vector<bool> filled_;
  int empty_parts_;
  int64_t version_;
  std::map<int64_t, Step> open_steps_;
  std::optional<int64_t> held_version_;
  int first_held_part_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_LEDGER_H_
