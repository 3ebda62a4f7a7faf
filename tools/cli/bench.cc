#include "common/base/status_macros.h"
#include "tools/cli/bench/options.h"
#include "tools/cli/bench/sweep.h"
#include "tools/cli/commands.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage =
    R"(CONFIG [CONFIG.yaml ...] [KEY=VALUE ...] [--sweep KEY=a,b,c ...]

Trains for a few steps at every combination of the swept values, and reports rates, memory, speed-up
and where a step's time goes, as a table, bench.json and SVG plots. A point that fails is a row with
its reason. The config's output_dir, length of training, evaluation and checkpoints are not used.
Several configs are swept like the values of a key.)";

absl::Status Bench(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const bench::Options options, bench::ReadOptions(arguments));
  return bench::RunSweep(options);
}

}  // namespace

Command BenchCommand() {
  return {
      .name = "shoal bench",
      .summary = "measure rates, memory and step time at each value of a key",
      .usage = kUsage,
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
      .run = Bench};
}

}  // namespace shoal::cli
