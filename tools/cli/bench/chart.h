// Draws charts as SVG documents. Any text may be passed; values must be finite and not negative.
#ifndef TOOLS_CLI_BENCH_CHART_H_
#define TOOLS_CLI_BENCH_CHART_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/bench/report.h"

namespace shoal::bench {

struct Series {
  std::string name;                           // The legend leaves out an empty name.
  std::vector<std::optional<Spread>> values;  // One value for each category.
  bool dashed = false;
};

struct Chart {
  std::string title;
  std::string category_title;
  std::vector<std::string> categories;  // Must not be empty.
  std::vector<Series> series;
  std::vector<std::string> caption;
};

// Draws categories left to right, with a line through each series' medians and whiskers for ranges.
std::string LineChart(const Chart& chart);

// Draws categories top to bottom, each as a bar that stacks the series' medians.
std::string StackedChart(const Chart& chart);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_CHART_H_
