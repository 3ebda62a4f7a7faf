#ifndef PS_RUN_RUN_DIRECTORY_H_
#define PS_RUN_RUN_DIRECTORY_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/index.h"
#include "ps/run/folder_lock.h"
#include "ps/run/summary.h"

namespace shoal::ps {

// The job whose results or checkpoints are in `run_dir`, if there are any.
absl::StatusOr<std::optional<Index>> EarlierJob(const std::string& run_dir);

// A job's hold on its output_dir.
class RunDirectory {
 public:
  // Creates the folder if need be. Refuses one that a running job holds, one in which files that
  // Shoal did not write would be overwritten, one with another run's checkpoint, and one whose job
  // differs from `config` by a key that shapes the result and is not in `allowed_changes`. It may
  // be called again after a ResourceExhausted.
  static absl::StatusOr<RunDirectory> Claim(const Config& config,
                                            const std::vector<std::string>& allowed_changes);

  // The config that the folder was claimed for, with what an earlier run made of its `auto` values.
  const Config& config() const { return config_; }

  const std::string& path() const { return config_.output_dir; }
  std::string Path(std::string_view name) const;

  // Whatever writes into the folder takes its path from here, just before. See FolderLock::Locate.
  absl::StatusOr<std::string> Locate() const { return lock_->Locate(); }
  // The directory must outlive the result.
  FolderLocator Locator() const {
    return [lock = lock_.get()] { return lock->Locate(); };
  }
  const FolderLock& lock() const { return *lock_; }

  const RunIds& runs() const { return runs_; }

  // The manifest of the earlier run, which is the one that this run resumes.
  const std::optional<Manifest>& earlier_manifest() const { return earlier_manifest_; }

  // How the earlier run ended.
  std::optional<JobState> earlier_state() const { return earlier_state_; }
  // Set if the earlier run has finished.
  const std::optional<FinishedRun>& finished() const { return finished_; }
  // Where and why the earlier run finished, unless this one has a change that may prolong it.
  std::optional<Ending> earlier_ending() const;
  // Whether this run is allowed to differ from the earlier one at all, or in `key`.
  bool changes_job() const { return !allowed_changes_.empty(); }
  bool MayChange(std::string_view key) const;
  // Whether this run does differ from the earlier one in `key`.
  bool Changes(std::string_view key) const;
  // Whether the earlier run has finished, and this one would only export the same model again.
  bool IsDone() const;

  // Files that would stay the same are left alone, so that this needs no room after a restart.
  absl::Status WriteJob(const Config& config, const Manifest& manifest) const;

 private:
  RunDirectory(Config config, std::unique_ptr<FolderLock> lock)
      : config_(std::move(config)), lock_(std::move(lock)) {}

  absl::Status GoOnWith(Index earlier, const Config& config);
  // Whether the earlier run has exported its weights.
  bool HasModel() const;

  Config config_;
  std::unique_ptr<FolderLock> lock_;
  RunIds runs_;
  std::optional<Manifest> earlier_manifest_;
  std::optional<JobState> earlier_state_;
  std::optional<FinishedRun> finished_;
  std::vector<std::string> allowed_changes_;
  std::vector<std::string> changed_keys_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_RUN_DIRECTORY_H_
