#ifndef PS_COORDINATOR_MEMORY_WATCH_H_
#define PS_COORDINATOR_MEMORY_WATCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/base/monitor/table_metrics.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// Concludes a job whose tables are about to outgrow a server's memory, so that it ends with a
// checkpoint rather than by the system's killing that server.
class MemoryWatch {
 public:
  explicit MemoryWatch(Context& context) : context_(context) {}

  // Call when a term starts to train. The tables' growth is measured from the first call.
  void OnStart();
  // Call regularly while there is a placement. Without `steps_to_come`, only the tables of a server
  // that is still being filled can grow, and the others' shortage does no harm.
  void Check(bool steps_to_come);

  // The job's outcome, with the way out, if a shortage has concluded the job. The arguments are
  // those of the CheckpointSchedule, once it has saved all that it can.
  std::optional<absl::Status> Outcome(int64_t saved_step, const absl::Status& save_failure) const;

 private:
  // Returns a sentence on how much memory the job needs.
  std::string DescribeNeed() const;

  Context& context_;
  std::optional<int64_t> first_step_;
  std::vector<TableMetrics::Entry> first_usage_;  // Each table's usage at first_step_.
  bool concluded_ = false;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_MEMORY_WATCH_H_
