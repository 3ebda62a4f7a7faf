#include "tools/cli/checkpoint_export.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/model_writer.h"

namespace shoal::cli {
namespace {

// `step` 0 stands for the newest whole checkpoint. NotFound says that the job has removed it
// since the folder was listed.
absl::StatusOr<ps::Checkpoint> ChooseAmongListed(const std::string& run_dir, int64_t step) {
  const absl::StatusOr<std::vector<int64_t>> listed = ListSteps(ps::CheckpointsFolder(run_dir));
  if (!listed.ok()) return absl::InvalidArgumentError(listed.status().message());
  const std::vector<int64_t>& steps = *listed;
  if (steps.empty()) {
    return absl::InvalidArgumentError(
        ps::CheckpointsFolder(run_dir) +
        " has no checkpoint: the job has made none yet, or the folder that was given is neither "
        "its output_dir nor a checkpoint's");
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

absl::StatusOr<ps::Checkpoint> OpenLone(const std::string& folder, int64_t step) {
  absl::StatusOr<ps::Checkpoint> checkpoint = ps::Checkpoint::Open(folder);
  if (!checkpoint.ok()) return absl::InvalidArgumentError(checkpoint.status().message());
  const int64_t its_step = checkpoint->index().commit.position.step;
  if (step == 0 || step == its_step) return checkpoint;
  return absl::InvalidArgumentError(
      absl::StrCat(folder, " is the checkpoint of step ", its_step, ", not of step ", step));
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

}  // namespace

absl::StatusOr<ps::Index> ExportCheckpoint(const std::string& source, int64_t step,
                                           const std::string& output) {
  const bool is_lone = PathExists(absl::StrCat(source, "/", ps::kIndexFile));
  ASSIGN_OR_RETURN(const ps::Checkpoint checkpoint,
                   is_lone ? OpenLone(source, step) : Choose(source, step));
  RETURN_IF_ERROR(Write(checkpoint, output));
  return checkpoint.index();
}

}  // namespace shoal::cli
