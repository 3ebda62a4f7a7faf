#ifndef TESTS_SIMULATOR_MEMORY_ARCHIVE_H_
#define TESTS_SIMULATOR_MEMORY_ARCHIVE_H_

#include <cstdint>
#include <map>
#include <optional>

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
        opening_(world, scenario, "files: opening a checkpoint takes a while") {}

  // Returns false if there is no checkpoint.
  bool DamageNewest();
  // The coordinator's process has ended, and what it had not published is lost.
  void Close();
  // When a save last failed.
  absl::Duration failed_at() const { return failed_at_; }
  int64_t newest_step() const { return checkpoints_.empty() ? 0 : checkpoints_.rbegin()->first; }

  absl::Status SaveTerms(const ps::Terms& terms) override;
  absl::StatusOr<std::optional<Commit>> OpenNewest() override;
  absl::StatusOr<Payload> Read(int chunk) override;
  void BeginSave(const Config& config, const Manifest& manifest, const Commit& commit) override;
  void Save(int chunk, const Payload& state) override;
  void EndSave(bool whole) override;
  bool Backlogged() override { return world_.now() < backlogged_until_; }
  std::optional<absl::Status> SaveOutcome() override { return outcome_; }

 private:
  struct Checkpoint {
    Commit commit;
    ChunkLayout layout;
    std::map<int, Payload> states;  // Each state stays lent until it is published.
    bool damaged = false;
  };

  // Ends the save under way, a little later, unless it has ended by then.
  void Finish(const absl::Status& outcome);
  void Publish();

  World& world_;
  const History& history_;
  ps::Terms& terms_;
  BackgroundWork opening_;
  absl::Duration failed_at_;
  int64_t failed_step_ = 0;  // The failed save's step, until the coordinator ends or goes back.
  std::map<int64_t, Checkpoint> checkpoints_;
  std::optional<Checkpoint> opened_;

  int saves_ = 0;
  std::optional<Checkpoint> writing_;
  bool will_fail_ = false;
  absl::Duration backlogged_until_;
  std::optional<absl::Status> outcome_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_MEMORY_ARCHIVE_H_
