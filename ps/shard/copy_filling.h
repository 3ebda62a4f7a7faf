#ifndef PS_SHARD_COPY_FILLING_H_
#define PS_SHARD_COPY_FILLING_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/protocol/transfer.h"
#include "ps/shard/former_copies.h"
#include "ps/shard/part_loading.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// Brings one version of its state into a new copy of a shard, in one of three ways. Every call must
// name the same copy. Until one of the ways is chosen, there is nothing to do.
class CopyFilling {
 public:
  // Fetches everything from a neighbour, or from the coordinator's checkpoint.
  void Fetch(PeerId source, const Shard& copy, absl::Duration now);
  // Reads the checkpoint out of output_dir.
  void Load(PartLoading loading) { loading_.emplace(std::move(loading)); }
  // Takes what `former` has of `version` from there, and the rest from ShardSetup::givers.
  void Move(absl::Span<const Endpoint> givers, const std::optional<FormerCopies>& former,
            int64_t version, Shard& copy, absl::Duration now);

  bool loads() const { return loading_.has_value(); }
  // Restores what has been read. After a failure, the copy is fetched from the coordinator.
  absl::Status ContinueLoading(Shard& copy, absl::Duration now);

  // Whether some chunks or buckets of a move have yet to be copied within this server.
  bool copies_locally() const { return !staying_.empty(); }
  // Copies one of those, and returns its size in bytes.
  absl::StatusOr<size_t> CopyNext(const FormerCopies& former, int64_t version, Shard& copy);

  // Returns the requests and inquiries to send now, each with its receiver.
  std::vector<std::pair<PeerId, Body>> TakeDue(int64_t version, absl::Duration now);
  // Returns whether the copy has taken the state.
  bool OnState(const ChunkState& state, Shard& copy, absl::Duration now);
  void OnReply(const InquiryReply& reply);

  // See ShardReport::loaded_chunks.
  int loaded_chunks() const { return loading_ ? loading_->loaded_chunks() : moved_; }

 private:
  std::vector<PeerId> sources_;  // Chunks are dealt to these in turn, as they are to shards.
  std::optional<Transfer> transfer_;
  std::optional<PartLoading> loading_;
  bool moves_ = false;
  std::vector<int> staying_;
  int moved_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_COPY_FILLING_H_
