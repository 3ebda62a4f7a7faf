#ifndef PS_COORDINATOR_DISK_WAIT_H_
#define PS_COORDINATOR_DISK_WAIT_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace shoal::ps {

// Paces the repeats of a file operation that has failed for lack of space or of descriptors. The
// job still has its state in memory, so it loses nothing by waiting. Times are Node::awake.
class DiskWait {
 public:
  // Whether the operation may be tried now.
  bool MayTry(absl::Duration now) const { return now >= next_try_; }
  bool waiting() const { return since_.has_value(); }

  // Takes the outcome of a try. True if the operation is to be repeated; false if it has succeeded,
  // has failed for another reason, or has been repeated for `limit`.
  bool Repeats(const absl::Status& outcome, absl::Duration now, absl::Duration limit);
  // A line for the log, at the start of a wait and then at intervals.
  std::optional<std::string> TakeNote();

 private:
  std::optional<absl::Duration> since_;
  absl::Duration next_try_;
  absl::Duration next_note_;
  std::optional<std::string> note_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DISK_WAIT_H_
