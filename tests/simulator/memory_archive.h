#ifndef TESTS_SIMULATOR_MEMORY_ARCHIVE_H_
#define TESTS_SIMULATOR_MEMORY_ARCHIVE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "common/tables/row_block.h"
#include "ps/coordinator/archive.h"
#include "tests/simulator/background_work.h"
#include "tests/simulator/history.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// The disk of all of a run's coordinators. Saving takes time, and each checkpoint is checked
// against the history when it is published.
class MemoryArchive : public ps::Archive {
 public:
  // The references must outlive the object. `terms` is where it keeps them.
  MemoryArchive(World& world, const Scenario& scenario, const History& history, ps::Terms& terms)
      : world_(world),
        history_(history),
        terms_(terms),
        rots_(scenario.server_faults == ServerFaults::kAnything && scenario.faults > 0),
        opening_(world, scenario, "files: opening a checkpoint takes a while") {}

  // Returns false if there is no checkpoint.
  bool DamageNewest();
  // The coordinator's process has ended, and what it had not published is lost.
  void Close();
  // When a save last failed.
  absl::Duration failed_at() const { return failed_at_; }
  int64_t newest_step() const { return checkpoints_.empty() ? 0 : checkpoints_.rbegin()->first; }

  // From now on no chunk may pass through the coordinator, since all servers see the disk.
  void ForbidChunks() { forbids_chunks_ = true; }
  // What servers do to the disk, by way of MemoryParts.
  bool HasFolder(uint64_t token) const { return writing_ && token == writing_->serial; }
  void PutPart(uint64_t token, int shard, std::map<int, Payload> states);
  absl::StatusOr<Payload> ReadPiece(int64_t step, uint64_t fingerprint, int chunk);

  absl::Status SaveTerms(const ps::Terms& terms) override;
  absl::StatusOr<std::optional<Commit>> OpenNewest() override;
  uint64_t OpenedFingerprint() const override { return opened_ ? opened_->serial : 0; }
  absl::StatusOr<Payload> Read(int chunk) override;
  SaveTicket BeginSave(const Config& config, const Manifest& manifest, const Commit& commit,
                       const SavePlan& plan) override;
  absl::Status AdoptPart(int shard, const PartReceipt& receipt) override;
  void Save(int chunk, const Payload& state) override;
  void EndSave(bool whole) override;
  bool Backlogged() override { return world_.now() < backlogged_until_; }
  std::optional<absl::Status> SaveOutcome() override { return outcome_; }

 private:
  struct Checkpoint {
    Commit commit;
    ChunkLayout layout;
    std::map<int, Payload> states;  // Each state stays lent until it is published.
    uint64_t serial = 0;            // Serves as the token and as the fingerprint.
    int64_t base_step = 0;
    bool damaged = false;    // The damage shows when the checkpoint is opened.
    int damaged_chunk = -1;  // The damage shows when this chunk is read.
  };

  // Ends the save under way, a little later, unless it has ended by then.
  void Finish(const absl::Status& outcome);
  void Publish();
  void Take(int chunk, const Payload& state);
  Payload WithBase(int chunk, const Payload& changes);

  World& world_;
  const History& history_;
  ps::Terms& terms_;
  bool rots_;  // A checkpoint may turn out damaged just when it is needed.
  BackgroundWork opening_;
  absl::Duration failed_at_;
  int64_t failed_step_ = 0;  // The failed save's step, until the coordinator ends or goes back.
  std::map<int64_t, Checkpoint> checkpoints_;
  std::optional<Checkpoint> opened_;

  bool forbids_chunks_ = false;
  std::vector<TableSpec> tables_;
  RowForm state_form_;
  std::optional<Checkpoint> base_;  // The last full checkpoint of this coordinator.

  uint64_t saves_ = 0;
  std::map<int, std::map<int, Payload>> written_parts_;  // The key is the shard.
  std::optional<Checkpoint> writing_;
  bool will_fail_ = false;
  absl::Duration backlogged_until_;
  std::optional<absl::Status> outcome_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_MEMORY_ARCHIVE_H_
