#ifndef PS_COORDINATOR_ARCHIVE_H_
#define PS_COORDINATOR_ARCHIVE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

struct Terms {
  uint64_t job = 0;
  uint64_t newest = 0;
  // The last term in which steps could be committed. Copies placed before it may have missed some,
  // or have some that were run again.
  uint64_t live = 0;
  int shards = 0;         // The number of shards in the live term, or 0 if that is not known.
  int wanted_shards = 0;  // The number that the job was last asked for, or 0.
};

// What outlasts the coordinator: the seam between it and the disk. Chunks and their state are
// as ChunkLayout gives them, and its buckets count as chunks here, with their state in StateForm.
class Archive {
 public:
  virtual ~Archive() = default;

  // The terms are durable when this returns.
  virtual absl::Status SaveTerms(const Terms& terms) = 0;

  // Picks the newest checkpoint that is not known to be damaged, and returns the commit that led to
  // it. While a large one is being verified this returns InProgress(), and is to be called again.
  virtual absl::StatusOr<std::optional<Commit>> OpenNewest() = 0;
  // The ShardSetup::checkpoint_fingerprint of the checkpoint that was picked.
  virtual uint64_t OpenedFingerprint() const { return 0; }
  // DataLoss says that the checkpoint has turned out damaged, so that another must be picked.
  virtual absl::StatusOr<Payload> Read(int chunk) = 0;

  struct SavePlan {
    int shards = 1;
    int64_t base_step = 0;  // The last full checkpoint, if this one may share its rows.
  };
  struct SaveTicket {
    uint64_t token = 0;     // See ShardOrder::save_token. With 0, no server can write its own part.
    int64_t base_step = 0;  // The plan's, or 0 if this checkpoint must be a full one.
  };

  // One checkpoint at a time is written in the background: BeginSave; for each shard, either
  // AdoptPart or Save for every chunk once; then EndSave, which publishes it if it is `whole`. None
  // of these waits for more than a folder's entries.
  virtual SaveTicket BeginSave(const Config& config, const Manifest& manifest, const Commit& commit,
                               const SavePlan& plan) = 0;
  // Takes in the part that a server has written. After a failure its chunks may still be saved.
  virtual absl::Status AdoptPart(int /*shard*/, const PartReceipt& /*receipt*/) {
    return absl::UnimplementedError("this archive gives out no tokens");
  }
  virtual void Save(int chunk, const Payload& state) = 0;
  virtual void EndSave(bool whole) = 0;
  // Whether so much is waiting to be written that no more should be fetched.
  virtual bool Backlogged() = 0;
  // Returns a status once the writing has ended, which a failure may bring about before EndSave.
  virtual std::optional<absl::Status> SaveOutcome() = 0;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_ARCHIVE_H_
