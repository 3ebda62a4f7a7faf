#include "tools/cli/launch/post.h"

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

// More than cluster.max_lease_failures by default, so that a deadly lease is named first.
constexpr int kMaxFruitlessStarts = 8;
// A process that exits by itself has often been told that the job is over.
constexpr absl::Duration kPauseAfterExit = absl::Seconds(1);

}  // namespace

absl::Status Post::Fill(int64_t progress, absl::Duration now) {
  if (child_) {
    if (child_->Running()) return absl::OkStatus();
    if (!ended_at_) {
      ended_at_ = now;
      fruitless_starts_ = progress == progress_at_start_ ? fruitless_starts_ + 1 : 0;
    }
    if (!child_->killed() && now - *ended_at_ < kPauseAfterExit) return absl::OkStatus();
    auto account = [this] { return absl::StrCat(child_->pid(), " ", child_->Ending()); };
    if (child_->exit_status() == 2) return absl::InvalidArgumentError(account());
    if (fruitless_starts_ >= kMaxFruitlessStarts) {
      return absl::AbortedError(
          absl::StrCat(account(), ", like the ", kMaxFruitlessStarts - 1, " before it"));
    }
  }
  ASSIGN_OR_RETURN(child_, Child::Start(command_, log_path_, options_));
  ended_at_.reset();
  progress_at_start_ = progress;
  return absl::OkStatus();
}

}  // namespace shoal::cli
