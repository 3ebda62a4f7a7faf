#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "tools/cli/bench/options.h"
#include "tools/cli/bench/report.h"
#include "tools/cli/bench/synthetic.h"
#include "tools/cli/bench/trial.h"
#include "tools/cli/commands.h"
#include "tools/cli/slurm/allocation.h"
#include "worker/backend/device_choice.h"
#include "worker/tasks/load_task.h"

namespace shoal::bench {
namespace {

std::string Now(std::string_view format) {
  return absl::FormatTime(format, absl::Now(), absl::LocalTimeZone());
}

absl::StatusOr<Gpus> CountGpus(const Options& options) {
  if (std::ranges::count(options.axes, kGpusAxis, &Axis::key) == 0) return Gpus();
  ASSIGN_OR_RETURN(const std::optional<cli::Allocation> allocation,
                   cli::Allocation::FromEnvironment());
  ASSIGN_OR_RETURN(const DeviceChoice choice, ChooseDevice({DeviceKind::kCuda}));
  return Gpus{static_cast<int>(choice.gpus.size()), allocation ? allocation->nodes() : 1};
}

// Returns the absolute path of a folder in which everything is ours to replace.
absl::StatusOr<std::string> ClaimFolder(const std::string& path) {
  absl::Status taken = absl::InvalidArgumentError(
      absl::StrCat("--output: ", path, " exists and is not an empty folder"));
  std::error_code error;
  if (PathExists(path) && !(IsDirectory(path) && std::filesystem::is_empty(path, error))) {
    return taken;
  }
  RETURN_IF_ERROR(CreateDirectories(path));
  // If two sweeps found the folder empty, only one creates `points`.
  const bool first = std::filesystem::create_directory(path + "/points", error);
  if (error) return absl::UnavailableError(absl::StrCat(path, ": cannot write: ", error.message()));
  if (!first) return taken;
  return std::filesystem::absolute(path, error).string();
}

absl::Status WriteFiles(const Report& report, const std::string& folder) {
  std::map<std::string, std::string> files = Plots(report);
  files["bench.json"] = ReportJson(report);
  files["bench.txt"] = Table(report);
  for (const auto& [name, content] : files) {
    RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(folder, "/", name), content, /*sync=*/false));
  }
  return absl::OkStatus();
}

// Each repeat visits every point, so that a drift of the machine falls on all alike.
absl::Status RunTrials(Report& report, const std::string& folder) {
  const Options& options = report.options;
  RETURN_IF_ERROR(WriteFiles(report, folder));
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    for (size_t i = 0; i < report.rows.size(); ++i) {
      Row& row = report.rows[i];
      if (!row.failure.ok()) continue;
      absl::StatusOr<Measurement> run =
          RunTrial(options, row.point, absl::StrCat(folder, "/points/", i + 1));
      if (!run.ok() && StopSignal() != 0) return absl::CancelledError("stopped");
      Log(absl::StrCat("repeat ", repeat, " of ", options.repeats, ", point ", i + 1, " of ",
                       report.rows.size(), options.axes.empty() ? "" : ", ",
                       Label(options, row.point, options.axes.size()), ": ",
                       run.ok() ? Figure(run->samples_per_second) + " samples/s"
                                : absl::StrCat("failed: ", run.status().message())));
      row.failure = run.status();
      if (run.ok()) row.runs.push_back(*std::move(run));
      RETURN_IF_ERROR(WriteFiles(report, folder));
    }
  }
  return absl::OkStatus();
}

// Runs every point, prints the table and writes the files. Succeeds if any point was measured and
// no signal came; what was measured before one is kept.
absl::Status RunSweep(const Options& options) {
  ASSIGN_OR_RETURN(const Gpus gpus, CountGpus(options));
  ASSIGN_OR_RETURN(const std::vector<Point> points, PlanPoints(options, gpus));
  Report report{options, ThisMachine(), Now("%Y-%m-%dT%H:%M:%S%Ez")};
  for (const Point& point : points) {
    report.rows.push_back({.point = point, .failure = point.refusal});
  }
  const std::string name = options.output.empty()
                               ? absl::StrCat("runs/bench-", Now("%Y%m%d-%H%M%S-"), getpid())
                               : options.output;
  ASSIGN_OR_RETURN(const std::string folder, ClaimFolder(name));

  // Downloads come before the runs, so that their progress is seen and no deadline counts them.
  for (Row& row : report.rows) {
    if (!row.failure.ok()) continue;
    row.failure = options.synthetic ? FetchForSyntheticData(row.point.config)
                                    : FetchInputs(row.point.config).status();
  }
  CatchStopSignals();
  Log(absl::StrCat("the results go to ", name));
  const absl::Status outcome = RunTrials(report, folder);
  std::cout << Table(report) << std::flush;
  RETURN_IF_ERROR(outcome);
  if (std::ranges::any_of(report.rows, &Row::measured)) return absl::OkStatus();
  const absl::Status& first = report.rows[0].failure;
  return {first.code(), absl::StrCat("every point failed; the first: ", first.message())};
}

constexpr std::string_view kUsage =
    R"(CONFIG [CONFIG.yaml ...] [KEY=VALUE ...] [--sweep KEY=a,b,c ...]

Trains for a few steps at every combination of the swept values, and reports rates, memory, speed-up
and where a step's time goes, as a table, bench.json and SVG plots. A point that fails is a row with
its reason. The config's output_dir, length of training, evaluation and checkpoints are not used.
Several configs are swept like the values of a key.)";

absl::Status Bench(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(arguments));
  return RunSweep(options);
}

}  // namespace
}  // namespace shoal::bench

namespace shoal::cli {

Command BenchCommand() {
  return {
      .name = "shoal bench",
      .summary = "measure rates, memory and step time at each value of a key",
      .usage = bench::kUsage,
      .operand = "CONFIG",
      .takes_more_words = true,
      .flags = {{"sweep", "KEY=a,b,c", "any key of the config; give the flag once for each key"},
                {"gpus", "1,2,4,8",
                 "sweep the number of GPUs; in a Slurm allocation, over its nodes"},
                {"scaling", "strong|weak",
                 "over GPUs or cluster.workers: keep the global batch (the default), or multiply "
                 "it by their number"},
                {"scale-lr", "", "with weak scaling, multiply optimizer.lr too"},
                {"synthetic", "", "generated rows of exactly data.max_length tokens, or images"},
                {"steps", "N", "timed steps of a run (default: 20)"},
                {"warm-up", "N", "steps before those (default: 5)"},
                {"repeats", "N", "runs of each point, alternating over the points (default: 3)"},
                {"timeout", "SECONDS",
                 "for one run, after which its point has failed (default: 1800)"},
                {"output", "DIR", "a new or empty folder (default: runs/bench-DATE-TIME-PID)"}},
      .footer =
          "Exit status: 0 some point was measured; 2 bad config or input; 1 every point failed;\n"
          "128 + N stopped by signal N, with the finished runs kept.",
      .run = bench::Bench};
}

}  // namespace shoal::cli
