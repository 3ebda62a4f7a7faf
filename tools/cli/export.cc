#include <iostream>
#include <vector>

#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "ps/run/best_folder.h"
#include "tools/cli/checkpoint_export.h"
#include "tools/cli/commands.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(RUN_DIR|CHECKPOINT_DIR --output DIR [--step N]

Writes a Hugging Face model folder from a checkpoint: a run's newest whole one, that of step N, or
the one in CHECKPOINT_DIR. The job may be running. Files that DIR already has are never replaced.
With train.best_metric, the best model so far needs no export: it is the model folder
RUN_DIR/best/step-N with the highest N.)";

void MentionBest(const std::string& run_dir, const ps::Index& exported) {
  const absl::StatusOr<std::vector<int64_t>> kept = ListSteps(ps::BestsFolder(run_dir));
  const std::string& metric = exported.config.train.best_metric;
  if (metric.empty() || !kept.ok() || kept->empty()) return;
  if (kept->front() == exported.commit.position.step) return;
  std::cout << "that is not the best model by " << Printable(metric) << ", which is in "
            << Printable(ps::BestPath(run_dir, kept->front())) << "\n";
}

absl::Status Run(const Arguments& arguments) {
  const std::string output = arguments.Flag("output").value_or("");
  if (output.empty()) return absl::InvalidArgumentError("--output: expected a folder");
  ASSIGN_OR_RETURN(const int step, arguments.IntegerFlag("step", 0, 1, INT32_MAX));
  const std::string& source = arguments.positional[0];
  ASSIGN_OR_RETURN(const ps::Index exported, ExportCheckpoint(source, step, output));
  std::cout << "exported step " << exported.commit.position.step << " to " << Printable(output)
            << "\n";
  MentionBest(source, exported);
  return absl::OkStatus();
}

}  // namespace

Command ExportCommand() {
  return {.name = "shoal export",
          .summary = "make a model from a checkpoint, also while the job runs",
          .usage = kUsage,
          .operand = "RUN_DIR or CHECKPOINT_DIR",
          .flags = {{"output", "DIR", "the model's folder", /*required=*/true},
                    {"step", "N", "the step of the checkpoint"}},
          .run = Run};
}

}  // namespace shoal::cli
