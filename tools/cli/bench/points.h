// Turns a sweep into the jobs that it runs.
#ifndef TOOLS_CLI_BENCH_POINTS_H_
#define TOOLS_CLI_BENCH_POINTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "tools/cli/bench/options.h"

namespace shoal::bench {

struct Point {
  std::vector<std::string> values;  // One value for each axis.
  int scale = 1;                    // The GPUs or workers, if the last axis counts those.
  // The arguments of `shoal train`. A run adds its output_dir, and any synthetic data.
  std::string config_path;
  std::vector<std::string> overrides;
  Config config;         // The config that those arguments give, unless the point is refused.
  absl::Status refusal;  // Why the point cannot run, or OK.
};

struct Gpus {
  int per_node = 0;
  int nodes = 1;
};

// Every combination of the axes' values, the last axis varying fastest. A combination that makes no
// valid config, or needs more than `gpus`, is a refused point; but a value that is in no valid
// config at all is an InvalidArgument.
absl::StatusOr<std::vector<Point>> PlanPoints(const Options& options, const Gpus& gpus);

// The printable values of the first `axes` axes, as in "data.max_length=128 cluster.workers=2".
std::string Label(const Options& options, const Point& point, size_t axes);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_POINTS_H_
