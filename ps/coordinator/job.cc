#include "ps/coordinator/job.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/key_changes.h"
#include "common/optimizer/optimizer.h"
#include "ps/coordinator/model_difference.h"

namespace shoal::ps {
namespace {

absl::Status OtherData(std::string_view key, int64_t theirs, int64_t ours) {
  return absl::InvalidArgumentError(absl::StrCat(
      "its ", key, " is not the job's: ",
      theirs == ours ? "the samples differ"
                     : absl::StrCat("it has ", Counted(theirs, "sample"), " and the job ", ours)));
}

bool SameTrainingData(const Manifest& a, const Manifest& b) {
  return a.train_samples == b.train_samples && a.train_fingerprint == b.train_fingerprint;
}

// Whether the files of an export say the same of what the weights mean.
bool SameMeaning(const Manifest& now, const Manifest& earlier) {
  auto meaning = [&now](std::map<std::string, std::string> files) {
    for (const auto& [name, field] : now.traits.meaning_fields) {
      std::string& content = files[name];
      if (field.empty()) content.clear();
      const nlohmann::ordered_json fields = ParseOrderedJson(content);
      if (fields.contains(field)) content = fields[field].dump();
    }
    return files;
  };
  return meaning(now.export_files) == meaning(earlier.export_files);
}

// Scores of other data cannot be compared with those by which the best model so far was chosen.
absl::Status CheckSameEvaluation(const Job& job, const Manifest& earlier,
                                 const ChangeScope& allowed) {
  if (job.config.train.best_metric.empty() ||
      job.manifest.eval_fingerprint == earlier.eval_fingerprint || allowed.evaluation) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(job.config.Place("data.eval"),
                   ": its samples, or how they are scored, have changed since the run in ",
                   job.config.output_dir,
                   " chose its best model; restore them, or give --allow-change data.eval to "
                   "choose among later steps only"));
}

std::string DescribeBest(const TrainConfig& train) {
  return absl::StrCat(
      "Best model: the one with the ", train.best_is == Direction::kLower ? "lowest " : "highest ",
      train.best_metric,
      train.patience ? absl::StrCat("; the job ends after ", Counted(*train.patience, "evaluation"),
                                    " without a better one")
                     : "");
}

}  // namespace

absl::StatusOr<Job> Job::Resolve(Config config, const Offer& first) {
  const Manifest& manifest = first.manifest;
  RETURN_IF_ERROR(Optimizer::Create(config, manifest.parameters).status());
  ASSIGN_OR_RETURN(StepPlan plan, StepPlan::Create(config, manifest.train_samples));
  config.cluster.device = first.device;
  config.train.precision = config.train.precision.value_or(first.precision);
  config.cluster.wire = config.WireFor(*config.train.precision);
  if (!manifest.revision.empty()) config.model.revision = manifest.revision;
  return Job{std::move(config), manifest, std::move(plan), ChunkLayout(manifest.parameters),
             first.kernels};
}

absl::Status Job::Check(const Offer& offer) const {
  const Manifest& theirs = offer.manifest;
  if (offer.device != config.cluster.device) {
    return absl::InvalidArgumentError(
        absl::StrCat("the job runs on ", config.cluster.device == DeviceKind::kCpu ? "cpu" : "cuda",
                     ", and it has ", offer.hardware));
  }
  if (offer.precision != config.train.precision) {
    return absl::InvalidArgumentError(absl::StrCat(
        "another worker has meanwhile settled the job on ", NameOf(*config.train.precision),
        ", and it chose ", NameOf(offer.precision), "; start it again, or set train.precision"));
  }
  if (config.train.deterministic && config.purpose == Purpose::kTrain && offer.kernels != kernels) {
    return absl::InvalidArgumentError(
        absl::StrCat("train.deterministic needs the same kernels in every worker, and it has ",
                     offer.kernels, " where the job has ", kernels));
  }
  if (const auto difference = FirstDifference(manifest.parameters, theirs.parameters)) {
    return absl::InvalidArgumentError("its model is not the job's, from " + *difference);
  }
  if (theirs.revision != manifest.revision) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it has revision ", theirs.revision, " of the model, and the job ", manifest.revision));
  }
  if (!SameTrainingData(theirs, manifest)) {
    return OtherData(manifest.traits.supplies_data ? "data set" : "data.train",
                     theirs.train_samples, manifest.train_samples);
  }
  if (manifest.traits.evaluates_by_callback && theirs.eval_samples != manifest.eval_samples) {
    return absl::InvalidArgumentError(
        manifest.eval_samples > 0
            ? "it has no evaluate callback, and the job's first worker had one"
            : "it has an evaluate callback, and the job's first worker had none");
  }
  if (theirs.eval_samples != manifest.eval_samples ||
      theirs.eval_fingerprint != manifest.eval_fingerprint) {
    return OtherData("data.eval", theirs.eval_samples, manifest.eval_samples);
  }
  if (theirs.traits != manifest.traits) {
    return absl::InvalidArgumentError("it is another kind of worker than the job's first");
  }
  return absl::OkStatus();
}

bool Job::EvaluatesAfter(int64_t step) const {
  const int64_t interval = config.train.eval_every_steps.value_or(plan.steps_per_epoch());
  return manifest.eval_samples > 0 &&
         ((step > 0 && step % interval == 0) || step >= plan.total_steps());
}

absl::Status Job::CheckContinues(const Manifest& earlier,
                                 const std::vector<std::string>& allowed_changes) const {
  if (const auto difference = FirstDifference(earlier.parameters, manifest.parameters)) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.output_dir, " holds a run of another model, or with another model.freeze, from ",
        *difference, "; choose another output_dir"));
  }
  const ChangeScope allowed = ScopeOfChanges(allowed_changes);
  if (config.data.eval_fraction && manifest.traits.fingerprint_ignores_split && allowed.split) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("seed"),
                     ": with another seed, data.eval_fraction would hold out text that "
                     "the model was trained on; keep the seed, or give data.eval in its place"));
  }
  if (SameTrainingData(manifest, earlier)) {
    return CheckSameEvaluation(*this, earlier, allowed);
  }
  if (config.data.eval_fraction) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("data.train"), ": its samples have changed since the run in ",
        config.output_dir,
        " began, so data.eval_fraction would hold out rows that the model was trained on; choose "
        "another output_dir, or give data.eval in its place and go on with --allow-change "
        "data.train --allow-change data.eval_fraction"));
  }
  if (allowed.samples) {
    if (SameMeaning(manifest, earlier) || allowed.meaning) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("data.train"), ": its classes are not those that the run in ",
        config.output_dir,
        " has learnt; list them in that order in data.labels, and --allow-change data.labels"));
  }
  if (manifest.traits.supplies_data) {
    const std::string change = manifest.train_samples == earlier.train_samples
                                   ? "data_id is not what it was"
                                   : absl::StrCat("num_samples is ", manifest.train_samples,
                                                  ", and was ", earlier.train_samples);
    return absl::InvalidArgumentError(
        absl::StrCat(change, " when the run in ", config.output_dir,
                     " began; choose another output_dir, or go on with --allow-change data.train"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      config.Place("data.train"), ": its samples have changed since the run in ", config.output_dir,
      " began; choose another output_dir, or go on with --allow-change data.train"));
}

std::vector<std::string> Job::Description() const {
  const ClusterConfig& cluster = config.cluster;
  const CheckpointConfig& checkpoint = config.checkpoint;
  const std::string servers = absl::StrCat(
      "Servers: ", Counted(manifest.parameters.total_size(), "parameter"), " in ",
      Counted(layout.chunks(), "chunk"), " on ", Counted(cluster.servers, "server"),
      cluster.replicas > 1 ? ", with a second copy" : "", "; ", NameOf(*config.train.precision),
      cluster.wire == WireFormat::kBf16 ? ", bf16 on the wire" : "");
  if (config.purpose != Purpose::kTrain) return {servers};
  constexpr std::array kOptimizers = {"AdamW", "LAMB", "SGD"};
  std::vector<std::string> lines = {
      absl::StrCat(
          servers, "; ", kOptimizers[static_cast<int>(config.optimizer.type)], "; ",
          cluster.mode == Mode::kSync
              ? "sync"
              : absl::StrCat("async, up to ", Counted(cluster.max_staleness, "step"), " stale"),
          config.train.deterministic ? "; deterministic" : "",
          manifest.traits.fixed_micro_batch_size > 0
              ? absl::StrCat(
                    ", in micro-batches of ", lease_grain(), ", so at most ",
                    Counted((config.train.global_batch_size - 1) / lease_grain() + 1, "device"),
                    " can work on a step")
              : ""),
      absl::StrCat("Plan: ", plan.description(), "; a checkpoint every ",
                   checkpoint.every_steps ? Counted(*checkpoint.every_steps, "step")
                                          : absl::StrCat(checkpoint.every_seconds, " s"))};
  if (!config.train.best_metric.empty()) lines.push_back(DescribeBest(config.train));
  return lines;
}

std::string Job::Summary(const Lease& lease) {
  switch (lease.kind) {
    case LeaseKind::kInitialize:
      return "the initial weights";
    case LeaseKind::kTrain:
      return absl::StrCat("step ", lease.step);
    case LeaseKind::kEvaluate:
      return absl::StrCat("the evaluation after step ", lease.step);
    case LeaseKind::kCollect:
      return "the final weights";
    case LeaseKind::kCheck:
      break;
  }
  return "the check of its data";
}

std::string Job::Describe(const Lease& lease) const {
  constexpr int64_t kMostListed = 64;
  if (lease.kind == LeaseKind::kEvaluate && !manifest.traits.evaluates_by_callback) {
    return absl::StrCat(
        "rows ", lease.begin, " to ", lease.end - 1,
        config.purpose == Purpose::kPredict ? " of the input" : " of the evaluation data",
        ", counted from 0");
  }
  if (lease.kind != LeaseKind::kTrain) return Summary(lease);
  std::vector<int32_t> samples =
      plan.Samples(lease.step, lease.begin, std::min(lease.end, lease.begin + kMostListed));
  std::ranges::sort(samples);
  return absl::StrCat(
      "these samples", manifest.traits.supplies_data ? "" : " of data.train", " in step ",
      lease.step, ", counted from 0: ", absl::StrJoin(samples, ", "),
      lease.size() > kMostListed ? absl::StrCat(" and ", lease.size() - kMostListed, " more") : "");
}

}  // namespace shoal::ps
