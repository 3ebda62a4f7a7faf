#ifndef PS_COORDINATOR_CHECKPOINT_PARTS_H_
#define PS_COORDINATOR_CHECKPOINT_PARTS_H_

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// What is remembered of servers' own writing from one checkpoint to the next.
struct PartHistory {
  // A server that has failed is not asked to write for some checkpoints, and for more each time.
  struct Failures {
    int pause = 1;
    int checkpoints_to_fetch = 0;
  };

  std::map<PeerId, Failures> failures;
  std::set<PeerId> reported;  // The log has said that these do not see output_dir.
};

// Gets every shard's part of one checkpoint into the archive. A server is asked to write its own
// part; if it cannot, the part is fetched from it.
class CheckpointParts {
 public:
  // Begins the checkpoint of the context's step. The references must outlive the object.
  CheckpointParts(Context& context, PartHistory& history, int64_t base_step);

  // Reads the servers' reports, and sends the requests that are due. Fails if a part is lost.
  absl::Status Continue();
  void OnChunk(const ChunkState& state);
  void OnReply(const InquiryReply& reply) { fetching_.OnReply(reply); }

  bool done() const;
  // How many chunks and buckets have been dealt with.
  int progress() const;
  int64_t base_step() const { return ticket_.base_step; }
  Hold hold() const;
  // Whether state is being fetched that its server has stopped holding, so it must stay current.
  bool needs_current_version() const { return needs_current_version_; }
  // The ShardOrder::save_token for `server`.
  uint64_t TokenFor(PeerId server) const;

 private:
  struct Part {
    enum class Way { kWritten, kFetched, kAdopted };

    Way way = Way::kWritten;
    int first_chunk = 0;  // As the server has reported it.
    absl::Duration progressed_at;
  };

  int shards() const { return static_cast<int>(holders_.size()); }
  // Returns why the shard's server will not write the part, if that has become known.
  absl::Status FollowWriter(int shard);
  absl::Status FetchInstead(int shard, const absl::Status& cause);
  void Fetch(int shard);

  Context& context_;
  PartHistory& history_;
  int64_t step_;
  std::vector<PeerId> holders_;  // The server that has the step of each shard.
  Archive::SaveTicket ticket_;
  std::vector<Part> parts_;
  Transfer fetching_;
  int fetched_ = 0;
  bool needs_current_version_ = false;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_CHECKPOINT_PARTS_H_
