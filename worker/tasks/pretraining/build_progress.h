#ifndef WORKER_TASKS_PRETRAINING_BUILD_PROGRESS_H_
#define WORKER_TASKS_PRETRAINING_BUILD_PROGRESS_H_

#include <ostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace shoal::pretraining {

// A line that is redrawn on a terminal, and elsewhere repeated every few seconds.
class BuildProgress {
 public:
  // `out` must outlive this.
  BuildProgress(std::ostream& out, bool terminal) : out_(out), terminal_(terminal) {}
  BuildProgress(const BuildProgress&) = delete;
  BuildProgress& operator=(const BuildProgress&) = delete;
  ~BuildProgress() {
    if (terminal_ && last_shown_ != absl::InfinitePast()) out_ << '\n' << std::flush;
  }

  // Shows the first line, the last, and of the others those that are due.
  void Show(const std::string& line, bool last = false) {
    const absl::Time now = absl::Now();
    if (!last && now - last_shown_ < absl::Seconds(terminal_ ? 0.2 : 10)) return;
    last_shown_ = now;
    out_ << (terminal_ ? absl::StrCat("\r", line, "\033[K") : line + "\n") << std::flush;
  }

 private:
  std::ostream& out_;
  bool terminal_;
  absl::Time last_shown_ = absl::InfinitePast();
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_BUILD_PROGRESS_H_
