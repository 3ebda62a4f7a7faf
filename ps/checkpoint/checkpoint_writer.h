#ifndef PS_CHECKPOINT_CHECKPOINT_WRITER_H_
#define PS_CHECKPOINT_CHECKPOINT_WRITER_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/base/mutex.h"
#include "common/protocol/payload.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/chunk_queue.h"
#include "ps/checkpoint/index.h"
#include "ps/checkpoint/part_files.h"
#include "ps/checkpoint/row_base.h"

namespace shoal::ps {

// Puts one checkpoint together in the run's folder, from the parts that servers have written and
// from those that it writes itself, on a thread of its own. The checkpoint appears under its name
// whole and synced, or not at all, and only then are older ones removed. No method waits for more
// than a change to a folder.
//
// Servers write into another folder than the one that is published, and a file moves over only once
// its server has finished it. So a server that was given up on can reach no checkpoint.
class CheckpointWriter {
 public:
  // The checkpoint shares the rows of `base`, if that is given and can be shared.
  CheckpointWriter(Index index, FolderLocator locate, int shards = 1,
                   std::optional<RowBase> base = std::nullopt);
  // Gives up, unless End has been called, and waits for the thread.
  ~CheckpointWriter() { End(/*whole=*/false); }

  // These two are as in Archive::SaveTicket.
  uint64_t token() const { return token_; }
  int64_t base_step() const { return base_ ? base_->step() : 0; }

  // Each shard's part is either adopted, or has all its chunks and buckets added.
  absl::Status Adopt(int shard, const PartReceipt& receipt);
  void Add(int chunk, Payload state) { queue_.Add({chunk, 0, std::move(state)}); }
  // Only the first call counts. Unless `whole`, the outcome is Cancelled.
  void End(bool whole);

  bool Backlogged() { return queue_.Full(); }
  std::optional<absl::Status> outcome();
  // The rows that the next checkpoint may share, once this one has been published.
  std::optional<RowBase> PublishedBase();

 private:
  absl::Status MakeFolders();
  absl::Status WriteAndPublish();
  // Removes what coordinators that crashed have left of their checkpoints.
  void RemoveLeftovers() const;
  // Writes the parts that are added, and then moves the adopted ones beside them.
  absl::Status GatherParts();
  std::vector<std::string> FilesOf(int shard) const;
  std::string ServersPath(const std::string& name) const;
  bool IsAdopted(int shard);
  absl::StatusOr<PartFiles> CreatePart(int shard) const;
  // Enters a part's pieces into the list.
  absl::Status Note(int shard, const PartReceipt& receipt);
  absl::Status WriteIndex();
  absl::Status Publish();
  // Removes what is left of the folders, and explains a failure that a move has caused.
  absl::Status CleanUp(absl::Status status) const;

  Index index_;
  const FolderLocator locate_;
  const PartLayout layout_;
  std::optional<RowBase> base_;
  uint64_t token_ = 0;
  std::string run_dir_;
  std::string staging_;  // The folder that is published.
  ChunkQueue queue_;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> whole_ = false;

  Mutex mutex_;
  PieceList pieces_ ABSL_GUARDED_BY(mutex_);
  std::vector<bool> adopted_ ABSL_GUARDED_BY(mutex_);  // By shard.
  std::optional<RowBase> published_base_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKPOINT_WRITER_H_
