// The command line of `shoal bench`.
#ifndef TOOLS_CLI_BENCH_OPTIONS_H_
#define TOOLS_CLI_BENCH_OPTIONS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/process/arguments.h"

namespace shoal::bench {

inline constexpr std::string_view kConfigAxis = "config";
inline constexpr std::string_view kGpusAxis = "gpus";
inline constexpr std::string_view kWorkersAxis = "cluster.workers";

struct Axis {
  std::string key;                  // A config key, kConfigAxis or kGpusAxis.
  std::vector<std::string> values;  // Not empty, and without duplicates.

  // Whether the values are amounts of hardware, by which a speed-up can be judged.
  bool scales() const { return key == kGpusAxis || key == kWorkersAxis; }
};

struct Options {
  std::string config_path;  // The first CONFIG, if there are several.
  std::vector<std::string> overrides;
  // The last axis is the one that is plotted: GPUs, else workers, else the first that was given.
  std::vector<Axis> axes;
  bool weak_scaling = false;
  bool scale_lr = false;
  bool synthetic = false;
  int steps = 20;
  int warm_up = 5;
  int repeats = 3;
  int timeout_s = 1800;
  std::string output;  // The output folder, or empty for the default.

  bool scales() const { return !axes.empty() && axes.back().scales(); }
};

// Checks the flags, but not the config's keys and values. `arguments` names at least one CONFIG.
absl::StatusOr<Options> ReadOptions(const Arguments& arguments);

// Splits at the commas that stand outside brackets, braces and quotes.
std::vector<std::string> SplitValues(std::string_view list);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_OPTIONS_H_
