// The results of a sweep, and the three forms in which they are shown.
#ifndef TOOLS_CLI_BENCH_REPORT_H_
#define TOOLS_CLI_BENCH_REPORT_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tools/cli/bench/machine.h"
#include "tools/cli/bench/measurement.h"
#include "tools/cli/bench/options.h"
#include "tools/cli/bench/points.h"

namespace shoal::bench {

inline constexpr std::string_view kCompiler = __VERSION__;

struct Spread {
  double median = 0;
  double min = 0;
  double max = 0;
};

struct Row {
  Point point;
  std::vector<Measurement> runs;  // One run for each repeat so far.
  absl::Status failure;           // A point that failed is not run again.

  bool measured() const { return failure.ok() && !runs.empty(); }

  // Of, Parts and Warning need a measured row.
  Spread Of(double Measurement::* figure) const;
  // The parts of the run with the median step time, or the mean of two; they add up to that time.
  PartSeconds Parts() const;
  // Why the figures may not be those of the cluster that was asked for, or empty.
  std::string Warning() const;
};

struct Report {
  Options options;
  Machine machine;
  std::string date;
  std::vector<Row> rows;  // One row for each point, in the order of PlanPoints.

  // A series is this many consecutive rows, which differ in the last axis alone.
  size_t series_size() const {
    return options.axes.empty() ? 1 : options.axes.back().values.size();
  }
  // The first measured row of the series of `row`, which must be measured.
  const Row& Baseline(size_t row) const;
  // The row's samples a second over its baseline's in the same repeat. Null for an unmeasured row.
  std::optional<Spread> SpeedUp(size_t row) const;
  // The speed-up over the growth in GPUs or workers. Null too if the sweep is over neither.
  std::optional<Spread> Efficiency(size_t row) const;

  // The kinds of device that the workers had.
  std::vector<std::string> Devices() const;
  // Printable lines on the work, the hardware and the versions.
  std::vector<std::string> Caption() const;
};

// Formats `value` with at least three significant digits, and no exponent.
std::string Figure(double value);

std::string Table(const Report& report);
std::string ReportJson(const Report& report);
// SVG documents by file name.
std::map<std::string, std::string> Plots(const Report& report);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_REPORT_H_
