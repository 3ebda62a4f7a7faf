// Records what a process does in the steps that `trace.first_step` and `trace.steps` name.
// tools/benchmarks/README.md lists the spans. Everything here is thread-safe.
#ifndef COMMON_BASE_MONITOR_TRACE_H_
#define COMMON_BASE_MONITOR_TRACE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace shoal {

struct TracedSteps {
  int64_t first = 0;
  int64_t count = 0;  // 0 turns tracing off.

  bool Contains(int64_t step) const { return step >= first && step - first < count; }
};

// From now on spans of the traced steps go to a file of this process in output_dir/trace, each as
// it ends. Only the first call counts. A file that cannot be written is logged and stops nothing.
void StartTrace(const std::string& output_dir, TracedSteps steps, std::string_view role);

// Joins the files of all processes into output_dir/trace.json, if the job is traced. Fails if
// they hold no span of the traced steps.
absl::Status PublishTrace(const std::string& output_dir, TracedSteps steps);

// Records the time from its construction to its destruction, in the trace and in the process's time
// by phase. If neither wants it, a span costs a comparison. Names must be string literals.
class TraceSpan {
 public:
  // Spans that share a track must nest. By default each thread is a track.
  TraceSpan(const char* name, int64_t step, const char* track = nullptr);
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan();

  bool recording() const { return recording_; }
  void Count(const char* name, double value);

 private:
  const char* name_;
  const char* track_;
  int64_t step_;
  bool recording_ = false;
  int64_t began_us_ = 0;  // 0 if nobody wants its time.
  std::string counts_;
};

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_TRACE_H_
