#ifndef TOOLS_CLI_SUPERVISOR_SLOT_H_
#define TOOLS_CLI_SUPERVISOR_SLOT_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "tools/cli/supervisor/job_view.h"

namespace shoal::cli {

// A server or worker of the job, which one process after another runs. A slot decides whether its
// process is restarted, and when.
class Slot {
 public:
  explicit Slot(const ProcessSpec& spec) : spec_(spec) {}

  // Starts a process if there has been none, or if the last has ended and a new one could do
  // better. Fails, for good, once a new one could not.
  absl::Status Fill(JobView& job);

  // The latest process, or null before the first start.
  const Process* process() const { return process_; }
  bool running() const { return process_ != nullptr && process_->running(); }

 private:
  ProcessSpec spec_;
  const Process* process_ = nullptr;
  std::optional<absl::Duration> ended_at_;
  int64_t step_at_start_ = 0;
  int fruitless_starts_ = 0;  // Processes in a row during whose life the job got no further.
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_SLOT_H_
