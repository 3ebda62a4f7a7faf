#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/best_folder.h"
#include "ps/run/model_writer.h"
#include "tools/cli/commands.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(RUN_DIR --output DIR [--step N]

Writes a Hugging Face model folder from a checkpoint: the newest whole one, or that of step N. The
job may be running. Files that DIR already has are never replaced. With train.best_metric, the best
model so far needs no export: it is the model folder RUN_DIR/best/step-N with the highest N.)";

// `step` 0 stands for the newest whole checkpoint. NotFound says that the job has removed it
// since the folder was listed.
absl::StatusOr<ps::Checkpoint> ChooseAmongListed(const std::string& run_dir, int64_t step) {
  const absl::StatusOr<std::vector<int64_t>> listed = ListSteps(ps::CheckpointsFolder(run_dir));
  if (!listed.ok()) return absl::InvalidArgumentError(listed.status().message());
  const std::vector<int64_t>& steps = *listed;
  if (steps.empty()) {
    return absl::InvalidArgumentError(
        ps::CheckpointsFolder(run_dir) +
        " has no checkpoint: the job has made none yet, or RUN_DIR is not its output_dir");
  }
  if (step > 0 && std::ranges::count(steps, step) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(run_dir, " has no checkpoint of step ", step,
                                                   "; it has ", absl::StrJoin(steps, ", ")));
  }
  for (const int64_t candidate : step > 0 ? std::vector{step} : steps) {
    absl::StatusOr<ps::Checkpoint> checkpoint =
        ps::Checkpoint::Open(ps::CheckpointPath(run_dir, candidate));
    if (checkpoint.ok()) return checkpoint;
    if (std::ranges::count(ps::CheckpointSteps(run_dir), candidate) == 0) {
      return absl::NotFoundError(
          "the job removes its checkpoints before they can be opened; raise checkpoint.keep");
    }
    const std::string_view reason = checkpoint.status().message();
    if (step > 0 || !absl::IsDataLoss(checkpoint.status())) {
      return absl::InvalidArgumentError(reason);
    }
    Log(absl::StrCat("WARNING: the checkpoint of step ", candidate, " is damaged (", reason, ")"));
  }
  return absl::InvalidArgumentError(run_dir + " has no whole checkpoint");
}

absl::StatusOr<ps::Checkpoint> Choose(const std::string& run_dir, int64_t step) {
  constexpr int kMostAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<ps::Checkpoint> checkpoint = ChooseAmongListed(run_dir, step);
    if (!absl::IsNotFound(checkpoint.status()) || attempt == kMostAttempts) return checkpoint;
  }
}

void MentionBest(const std::string& run_dir, const ps::Index& exported) {
  const absl::StatusOr<std::vector<int64_t>> kept = ListSteps(ps::BestsFolder(run_dir));
  const std::string& metric = exported.config.train.best_metric;
  if (metric.empty() || !kept.ok() || kept->empty()) return;
  if (kept->front() == exported.commit.position.step) return;
  std::cout << "that is not the best model by " << Printable(metric) << ", which is in "
            << Printable(ps::BestPath(run_dir, kept->front())) << "\n";
}

absl::Status Write(const ps::Checkpoint& checkpoint, const std::string& folder) {
  const Manifest& manifest = checkpoint.index().manifest;
  std::vector<std::string> names = {manifest.weights_file};
  for (const auto& [name, content] : manifest.export_files) names.push_back(name);
  for (const std::string& name : names) {
    if (PathExists(absl::StrCat(folder, "/", name))) {
      return absl::InvalidArgumentError(
          absl::StrCat(folder, " already has a ", name, "; choose another --output"));
    }
  }
  ASSIGN_OR_RETURN(ps::ModelWriter model,
                   ps::ModelWriter::Create(folder, manifest, checkpoint.index().config.seed));
  RETURN_IF_ERROR(model.CopyFrom(checkpoint));
  return model.Publish();
}

absl::Status Run(const Arguments& arguments) {
  const std::string output = arguments.Flag("output").value_or("");
  if (output.empty()) return absl::InvalidArgumentError("--output: expected a folder");
  ASSIGN_OR_RETURN(const int step, arguments.IntegerFlag("step", 0, 1, INT32_MAX));
  ASSIGN_OR_RETURN(const ps::Checkpoint checkpoint, Choose(arguments.positional[0], step));
  RETURN_IF_ERROR(Write(checkpoint, output));
  std::cout << "exported step " << checkpoint.index().commit.position.step << " to "
            << Printable(output) << "\n";
  MentionBest(arguments.positional[0], checkpoint.index());
  return absl::OkStatus();
}

}  // namespace

Command ExportCommand() {
  return {.name = "shoal export",
          .summary = "make a model from a checkpoint, also while the job runs",
          .usage = kUsage,
          .operand = "RUN_DIR",
          .flags = {{"output", "DIR", "the model's folder", /*required=*/true},
                    {"step", "N", "the step of the checkpoint"}},
          .run = Run};
}

}  // namespace shoal::cli
