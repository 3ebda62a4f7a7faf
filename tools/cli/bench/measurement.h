// What one run's metrics and trace say about its speed. Times are Unix seconds.
#ifndef TOOLS_CLI_BENCH_MEASUREMENT_H_
#define TOOLS_CLI_BENCH_MEASUREMENT_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal::bench {

// A line of metrics.jsonl.
struct AppliedStep {
  int64_t step = 0;
  double samples = 0;
  double workers = 0;
  double time = 0;
};

// An event of trace.json; tools/benchmarks/README.md lists them.
struct Span {
  std::string name;
  int64_t process = 0;
  int64_t track = 0;
  double begin = 0;
  double end = 0;
  int64_t step = 0;
  double samples = 0;
  double tokens = 0;
  double flops = 0;
};

enum Part { kData, kCompute, kReduce, kPush, kUpdate, kPull, kWait, kParts };
inline constexpr std::array<std::string_view, kParts> kPartNames = {
    "data", "compute", "reduce", "push", "update", "pull", "wait"};
using PartSeconds = std::array<double, kParts>;

struct Measurement {
  double samples_per_second = 0;
  double tokens_per_second = 0;
  double flops_per_second = 0;
  double step_seconds = 0;
  PartSeconds parts = {};  // The average worker's step by parts, which add up to step_seconds.
  double workers_per_step = 0;
  int workers_seen = 0;  // Processes that computed; one that was started again counts twice.

  // Measure leaves the fields below to its caller.
  double peak_memory_bytes = 0;  // 0 if the system does not tell.
  int64_t parameters = 0;
  std::vector<std::string> devices;
};

// Measures from the last applied step of the warm-up to the last of all. `steps` rise. Fails if
// there are no two such steps, or the trace lacks the work of one between them.
absl::StatusOr<Measurement> Measure(const std::vector<AppliedStep>& steps,
                                    const std::vector<Span>& spans, int64_t warm_up);

// Measures from what a finished, traced job left in its output_dir. Fills every field but
// peak_memory_bytes.
absl::StatusOr<Measurement> MeasureRun(const std::string& run_dir, int64_t warm_up);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_MEASUREMENT_H_
