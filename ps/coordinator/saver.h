#ifndef PS_COORDINATOR_SAVER_H_
#define PS_COORDINATOR_SAVER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"
#include "ps/coordinator/archive.h"
#include "ps/coordinator/job.h"

namespace shoal::ps {

// Takes one checkpoint: fetches a version from the shards, which keep it while training goes on,
// and hands it to the archive. Times are Node::awake.
class Saver {
 public:
  // `holders` names, by shard, a server that has or will have the version that `commit` leaves.
  // `archive` must outlive the saver.
  Saver(const Job& job, const Commit& commit, std::vector<PeerId> holders, Archive& archive,
        absl::Duration now);

  int64_t step() const { return step_; }

  // What to ask of whom now.
  std::vector<std::pair<PeerId, Body>> TakeDue(absl::Duration now);
  void Take(const ChunkState& state, absl::Duration now);
  void OnReply(const InquiryReply& reply) {
    if (fetching_) fetching_->OnReply(reply);
  }

  // What the shards must still keep.
  std::optional<Hold> hold() const;
  // A commit makes shards keep a second copy of all that has not been fetched. Whether that is
  // little enough.
  bool lets_commit() const;

  // Gives up, unless everything has been fetched.
  void Abandon();

  std::optional<absl::Status> Outcome();

 private:
  ChunkLayout layout_;
  int64_t step_;
  std::vector<PeerId> holders_;
  Archive& archive_;
  std::optional<Transfer> fetching_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_SAVER_H_
