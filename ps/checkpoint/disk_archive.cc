#include "ps/checkpoint/disk_archive.h"

#include <fcntl.h>

#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/file_descriptor.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

std::string TermsPath(const std::string& run_dir) { return run_dir + "/.term"; }

// Frees the checkpoint's name, and keeps its content for the user to look at.
std::string SetAside(const std::string& path, std::string_view suffix) {
  std::string aside = absl::StrCat(path, suffix);
  for (int number = 2; PathExists(aside); ++number) aside = absl::StrCat(path, suffix, "-", number);
  return Rename(path, aside).ok() ? aside : path;
}

}  // namespace

absl::StatusOr<Terms> DiskArchive::LoadTerms() const {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  const absl::StatusOr<std::string> content = ReadFile(TermsPath(run_dir), 1024);
  if (absl::IsResourceExhausted(content.status())) return content.status();
  std::istringstream text(content.value_or(""));
  Terms terms;
  uint64_t config_hash;
  if (!(text >> terms.job >> terms.newest >> terms.live >> config_hash)) return Terms();
  // The files of releases that could not resize end before these two.
  if (!(text >> terms.shards >> terms.wanted_shards)) terms.shards = terms.wanted_shards = 0;
  if (config_hash != options_.config_hash) terms.job = 0;
  return terms;
}

absl::Status DiskArchive::SaveTerms(const Terms& terms) {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  // A write in place and of one length is atomic within a sector, and works on a full disk.
  ASSIGN_OR_RETURN(const FileDescriptor file,
                   FileDescriptor::Open(TermsPath(run_dir), O_WRONLY | O_CREAT));
  RETURN_IF_ERROR(file.WriteAt(
      0, absl::StrFormat("%20d %20d %20d %20d %10d %10d\n", terms.job, terms.newest, terms.live,
                         options_.config_hash, terms.shards, terms.wanted_shards)));
  return file.Sync();
}

absl::StatusOr<Checkpoint> DiskArchive::Open(const std::string& path) {
  if (!checking_.IsAtWorkOn(path)) {
    ASSIGN_OR_RETURN(Checkpoint checkpoint, Checkpoint::OpenIndex(path));
    if (checkpoint.fingerprint() != 0) {
      RETURN_IF_ERROR(checkpoint.CheckOutline());
      return checkpoint;
    }
    if (!MayHaveLargeFiles(checkpoint.index().manifest.parameters)) return Checkpoint::Open(path);
  }
  return checking_.Poll(
      path, [path](const std::stop_token& stop) { return Checkpoint::Open(path, stop); });
}

absl::StatusOr<std::optional<Commit>> DiskArchive::OpenNewest() {
  opened_.reset();
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  ASSIGN_OR_RETURN(const std::vector<int64_t> steps, ListSteps(CheckpointsFolder(run_dir)));
  // Any checkpoints that are newer than the one being checked have been passed over already.
  const auto being_checked = std::ranges::find_if(
      steps, [&](int64_t step) { return checking_.IsAtWorkOn(CheckpointPath(run_dir, step)); });
  for (const int64_t step : steps) {
    if (being_checked != steps.end() && step > *being_checked) continue;
    if (damaged_steps_.contains(step)) continue;
    const std::string path = CheckpointPath(run_dir, step);
    absl::StatusOr<Checkpoint> checkpoint = Open(path);
    absl::Status status = checkpoint.status();
    if (status == InProgress()) return status;
    if (status.ok() && AreOfOneRun(checkpoint->index().runs, options_.runs)) {
      return opened_.emplace(*std::move(checkpoint)).index().commit;
    }
    RETURN_IF_ERROR(PassOver(step, status));
  }
  return std::nullopt;
}

absl::Status DiskArchive::PassOver(int64_t step, const absl::Status& status) {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  if (absl::IsResourceExhausted(status)) return status;
  if (!status.ok() && !absl::IsDataLoss(status)) {
    return absl::InvalidArgumentError(status.message());
  }
  const std::vector<int64_t> steps = CheckpointSteps(run_dir);
  const std::string path = CheckpointPath(run_dir, step);
  const std::string aside = SetAside(path, status.ok() ? ".foreign" : ".damaged");
  if (aside == path) damaged_steps_.insert(step);
  options_.warn(absl::StrCat(
      "WARNING: the checkpoint of step ", step,
      status.ok() ? " is another run's" : absl::StrCat(" is damaged (", status.message(), ")"),
      "; it is now ", aside, ", and the job falls back to ",
      steps.empty() || step <= steps.back() ? "its first step" : "an earlier one"));
  return absl::OkStatus();
}

absl::StatusOr<Payload> DiskArchive::Read(int chunk) {
  if (!opened_) return absl::InternalError("no checkpoint is open");
  absl::StatusOr<Payload> state = opened_->ReadState(chunk);
  if (state.ok()) return state;
  RETURN_IF_ERROR(PassOver(opened_->index().commit.position.step, state.status()));
  opened_.reset();
  return state;
}

Archive::SaveTicket DiskArchive::BeginSave(const Config& config, const Manifest& manifest,
                                           const Commit& commit, const SavePlan& plan) {
  opened_.reset();  // An open checkpoint's space could not be freed.
  checking_.Cancel();
  damaged_steps_.erase(commit.position.step);
  if (std::optional<RowBase> published = writer_ ? writer_->PublishedBase() : std::nullopt) {
    base_ = std::move(published);
  }
  Index index{config, manifest, commit, options_.runs};
  if (options_.name_best) index.best = options_.name_best(commit.position.step);
  writer_.emplace(std::move(index), options_.locate, plan.shards,
                  base_ && base_->step() == plan.base_step ? base_ : std::nullopt);
  return {writer_->token(), writer_->base_step()};
}

}  // namespace shoal::ps
