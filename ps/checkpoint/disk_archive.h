#ifndef PS_CHECKPOINT_DISK_ARCHIVE_H_
#define PS_CHECKPOINT_DISK_ARCHIVE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "ps/checkpoint/background.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/checkpoint_writer.h"
#include "ps/coordinator/archive.h"

namespace shoal::ps {

// The archive in a run's folder, which the caller has locked.
class DiskArchive : public Archive {
 public:
  struct Options {
    FolderLocator locate;
    RunIds runs = {0};         // A checkpoint of any other run is never used.
    uint64_t config_hash = 0;  // Tells this coordinator's config from any other.
    // Gets a line for each checkpoint that cannot be used, which is renamed rather than removed.
    std::function<void(std::string_view)> warn;
    // If set, says which best model the checkpoint of a step is to name.
    std::function<std::optional<BestSoFar>(int64_t step)> name_best;
  };

  explicit DiskArchive(Options options) : options_(std::move(options)) {}

  // Returns the terms as last saved. Their job is 0 unless they were saved with the same config.
  absl::StatusOr<Terms> LoadTerms() const;

  absl::Status SaveTerms(const Terms& terms) override;
  absl::StatusOr<std::optional<Commit>> OpenNewest() override;
  uint64_t OpenedFingerprint() const override { return opened_ ? opened_->fingerprint() : 0; }
  absl::StatusOr<Payload> Read(int chunk) override;
  SaveTicket BeginSave(const Config& config, const Manifest& manifest, const Commit& commit,
                       const SavePlan& plan) override;
  absl::Status AdoptPart(int shard, const PartReceipt& receipt) override {
    return writer_->Adopt(shard, receipt);
  }
  void Save(int chunk, const Payload& state) override { writer_->Add(chunk, state); }
  void EndSave(bool whole) override { writer_->End(whole); }
  bool Backlogged() override { return writer_->Backlogged(); }
  std::optional<absl::Status> SaveOutcome() override { return writer_->outcome(); }

 private:
  // Leaves pieces that have their own checksums to whoever reads them. An older checkpoint is
  // checked whole, and while a large one is, in the background, this returns InProgress().
  absl::StatusOr<Checkpoint> Open(const std::string& path);
  // Renames a checkpoint and warns of it if `status` is DataLoss, or OK for another run's. Returns
  // any other status as the job's failure.
  absl::Status PassOver(int64_t step, const absl::Status& status);

  Options options_;
  Background<absl::StatusOr<Checkpoint>> checking_;
  std::optional<Checkpoint> opened_;
  std::optional<RowBase> base_;  // The rows of the last checkpoint that this has published.
  std::optional<CheckpointWriter> writer_;
  // Damage is remembered, since a checkpoint that cannot be renamed would be picked again.
  std::set<int64_t> damaged_steps_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_DISK_ARCHIVE_H_
