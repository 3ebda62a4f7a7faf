#ifndef PS_CHECKPOINT_DISK_ARCHIVE_H_
#define PS_CHECKPOINT_DISK_ARCHIVE_H_

#include <cstdint>
#include <functional>
#include <optional>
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
  absl::StatusOr<Payload> Read(int chunk) override;
  void BeginSave(const Config& config, const Manifest& manifest, const Commit& commit) override;
  void Save(int chunk, const Payload& state) override { writer_->Add(chunk, state); }
  void EndSave(bool whole) override { writer_->End(whole); }
  bool Backlogged() override;
  std::optional<absl::Status> SaveOutcome() override { return writer_->outcome(); }

 private:
  // Returns InProgress() while a large checkpoint is checked in the background.
  absl::StatusOr<Checkpoint> Open(const std::string& path);

  Options options_;
  Background<absl::StatusOr<Checkpoint>> checking_;
  std::optional<Checkpoint> opened_;
  std::optional<CheckpointWriter> writer_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_DISK_ARCHIVE_H_
