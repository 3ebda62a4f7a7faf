#ifndef TOOLS_CLI_LAUNCH_POST_H_
#define TOOLS_CLI_LAUNCH_POST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/base/process/child.h"

namespace shoal::cli {

// A place in a supervised job that one process after another fills.
class Post {
 public:
  // See Child::Start.
  Post(std::vector<std::string> command, std::string log_path, const ChildOptions& options)
      : command_(std::move(command)), log_path_(std::move(log_path)), options_(options) {}

  // Starts the process if there is none, or if the last has ended and a new one could do better.
  // Fails, for good, once it could not. `progress` is any number that changes when the job gets on,
  // and `now` any clock.
  absl::Status Fill(int64_t progress, absl::Duration now);

  bool started() const { return child_.has_value(); }
  bool Running() { return started() && child_->Running(); }
  // Once started.
  Child& child() { return *child_; }
  // 0 until started.
  pid_t pid() const { return child_ ? child_->pid() : 0; }

 private:
  std::vector<std::string> command_;
  std::string log_path_;
  ChildOptions options_;
  std::optional<Child> child_;
  std::optional<absl::Duration> ended_at_;
  int64_t progress_at_start_ = 0;
  int fruitless_starts_ = 0;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_POST_H_
