#include "tools/cli/supervisor/slot.h"

#include "absl/strings/str_cat.h"

namespace shoal::cli {
namespace {

// This is above the default of cluster.max_lease_failures, so that a lease that kills its workers
// is named before they are given up.
constexpr int kMaxFruitlessStarts = 8;
// A process that exits by itself has often been told that the job is over.
constexpr absl::Duration kPauseAfterExit = absl::Seconds(1);

}  // namespace

absl::Status Slot::Fill(JobView& job) {
  if (running()) return absl::OkStatus();
  if (process_ != nullptr) {
    const ProcessExit& exit = *process_->exit;
    if (!exit.start_error.ok()) return exit.start_error;
    if (!ended_at_) {
      ended_at_ = job.now;
      fruitless_starts_ = job.furthest_step == step_at_start_ ? fruitless_starts_ + 1 : 0;
    }
    if (!exit.killed && job.now - *ended_at_ < kPauseAfterExit) return absl::OkStatus();
    const std::string account = absl::StrCat(process_->pid, " ", exit.description);
    // A process that refused its config or input would refuse it again.
    if (exit.status == 2) return absl::InvalidArgumentError(account);
    if (fruitless_starts_ >= kMaxFruitlessStarts) {
      return absl::AbortedError(
          absl::StrCat(account, ", like the ", kMaxFruitlessStarts - 1, " before it"));
    }
  }
  process_ = &job.Start(spec_);
  ended_at_.reset();
  step_at_start_ = job.furthest_step;
  return absl::OkStatus();
}

}  // namespace shoal::cli
