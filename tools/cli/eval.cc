#include "common/base/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/scoring_job.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(CONFIG|RUN_DIR [KEY=VALUE ...]

Scores a trained model on data.eval, or on the part that data.eval_fraction holds out, over all the
job's workers, and writes output_dir/eval.json.)";

absl::Status Evaluate(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Config config, ConfigOf(arguments.positional, Purpose::kEvaluate));
  return RunScoringJob(arguments, arguments.positional, config, config.output_dir + "/eval.json");
}

}  // namespace

Command EvalCommand() {
  return {.name = "shoal eval",
          .summary = "score a trained model over all workers",
          .usage = kUsage,
          .operand = "CONFIG",
          .takes_more_words = true,
          .flags = WithLaunchFlags({kModelFlag}),
          .run = Evaluate};
}

}  // namespace shoal::cli
