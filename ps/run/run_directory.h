#ifndef PS_RUN_RUN_DIRECTORY_H_
#define PS_RUN_RUN_DIRECTORY_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config.h"
#include "common/descriptor.h"
#include "common/transport/cluster_file.h"
#include "ps/checkpoint/index.h"

namespace shoal {

// The job whose results or checkpoints are in `run_dir`, if there are any.
absl::StatusOr<std::optional<Index>> EarlierJob(const std::string& run_dir);

// A job's hold on its output_dir. The lock is the kernel's, so it ends with the process.
class RunDirectory {
 public:
  // Creates the folder if need be. Refuses one that a running job holds, one in which files that
  // Shoal did not write would be overwritten, and one whose job differs from `config` by a key that
  // shapes the result and is not in `allowed_changes`.
  static absl::StatusOr<RunDirectory> Claim(const Config& config,
                                            const std::vector<std::string>& allowed_changes);

  // What was claimed for, with what an earlier run made of its `auto` values.
  const Config& config() const { return config_; }

  const std::string& path() const { return config_.output_dir; }
  std::string Path(std::string_view name) const;

  // Of the job that this run goes on with.
  const std::optional<Manifest>& earlier_manifest() const { return earlier_manifest_; }

  // How that run ended.
  std::optional<JobState> earlier_state() const { return earlier_state_; }
  // Whether this run is allowed to differ from it.
  bool changes_job() const { return changes_job_; }
  // Whether it has finished, and this run would only export the same model again.
  bool IsDone() const;

  absl::Status WriteJob(const Config& config, const Manifest& manifest) const;

 private:
  RunDirectory(Config config, Descriptor lock)
      : config_(std::move(config)), lock_(std::move(lock)) {}

  Config config_;
  Descriptor lock_;
  std::optional<Manifest> earlier_manifest_;
  std::optional<JobState> earlier_state_;
  bool changes_job_ = false;
};

}  // namespace shoal

#endif  // PS_RUN_RUN_DIRECTORY_H_
