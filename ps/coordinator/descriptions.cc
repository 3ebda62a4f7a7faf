#include "ps/coordinator/descriptions.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/config/file/table_keys.h"

namespace shoal::ps {
namespace {

std::string_view OptimizerName(OptimizerType type) {
  switch (type) {
    case OptimizerType::kAdamw:
      return "AdamW";
    case OptimizerType::kLamb:
      return "LAMB";
    case OptimizerType::kSgd:
      return "SGD";
  }
  return "";
}

std::string DescribeBest(const TrainConfig& train) {
  return absl::StrCat(
      "Best model: the one with the ", train.best_is == Direction::kLower ? "lowest " : "highest ",
      train.best_metric,
      train.patience ? absl::StrCat("; the job ends after ", Counted(*train.patience, "evaluation"),
                                    " without a better one")
                     : "",
      train.patience_threshold > 0 ? absl::StrCat(" by more than ", train.patience_threshold) : "");
}

// A script may take the samples in an order of its own, which the servers do not know.
std::string DescribePlacesInEpoch(const Job& job, const Lease& lease) {
  const int64_t first =
      (lease.step - 1) % job.plan.steps_per_epoch() * job.config.train.global_batch_size;
  return absl::StrCat("; with a Trainer or a script's own `order`, they are instead entries ",
                      first + lease.begin, " to ", first + lease.end - 1,
                      " of its order for epoch ", job.plan.Epoch(lease.step));
}

std::string DescribeTables(const Job& job) {
  const std::vector<TableSpec>& tables = job.manifest.parameters.tables();
  const Config& config = job.config;
  const int64_t frozen = std::ranges::count_if(tables, &TableSpec::frozen);
  std::string line = absl::StrCat("Tables: ", Counted(std::ssize(tables), "table"), " in ",
                                  Counted(job.layout.buckets().size(), "bucket"),
                                  frozen > 0 ? absl::StrCat(", ", frozen, " frozen") : "");
  if (frozen == std::ssize(tables)) return line;
  return absl::StrCat(line, "; ", NameOf(config.tables.OptimizerBeside(config.optimizer)),
                      " at a rate of ", config.tables.lr.value_or(config.optimizer.lr));
}

}  // namespace

std::vector<std::string> DescribeJob(const Job& job) {
  const Config& config = job.config;
  const ClusterConfig& cluster = config.cluster;
  const CheckpointConfig& checkpoint = config.checkpoint;
  const WireFormat wire = cluster.wire.value_or(WireFormat::kFp32);
  const std::string servers = absl::StrCat(
      "Servers: ", Counted(job.manifest.parameters.total_size(), "parameter"), " in ",
      Counted(job.layout.chunks(), "chunk"), " on ", Counted(cluster.servers, "server"),
      cluster.replicas > 1 ? ", with a second copy" : "", "; ", NameOf(*config.train.precision),
      wire == WireFormat::kFp32 ? "" : absl::StrCat(", ", NameOf(wire), " on the wire"));
  if (config.purpose != Purpose::kTrain) return {servers};
  std::vector<std::string> lines = {
      absl::StrCat(
          servers, "; ", OptimizerName(config.optimizer.type), "; ",
          cluster.mode == Mode::kSync
              ? "sync"
              : absl::StrCat("async, up to ", Counted(cluster.max_staleness, "step"), " stale"),
          config.train.deterministic ? "; deterministic" : "",
          job.manifest.traits.fixed_micro_batch_size > 0
              ? absl::StrCat(
                    ", in micro-batches of ", job.lease_grain(), ", so at most ",
                    Counted((config.train.global_batch_size - 1) / job.lease_grain() + 1, "device"),
                    " can work on a step")
              : ""),
      absl::StrCat("Plan: ", job.plan.description(), "; a checkpoint every ",
                   checkpoint.every_steps ? Counted(*checkpoint.every_steps, "step")
                                          : absl::StrCat(checkpoint.every_seconds, " s"))};
  if (!job.manifest.parameters.tables().empty()) {
    lines.insert(lines.begin() + 1, DescribeTables(job));
  }
  if (wire == WireFormat::kInt8) {
    lines.emplace_back(
        "Wire: int8 rounds each lease's gradient at random, so results depend on how a step is cut "
        "among workers");
  }
  if (!config.train.best_metric.empty()) lines.push_back(DescribeBest(config.train));
  return lines;
}

std::string DescribeRound(const Lease& lease) {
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

std::string DescribeSamples(const Job& job, const Lease& lease) {
  constexpr int64_t kMostListed = 64;
  const WorkerTraits& traits = job.manifest.traits;
  if (lease.kind == LeaseKind::kEvaluate &&
      (!traits.evaluates_by_callback || traits.evaluates_by_rows)) {
    return absl::StrCat(
        "rows ", lease.begin, " to ", lease.end - 1,
        job.config.purpose == Purpose::kPredict ? " of the input" : " of the evaluation data",
        ", counted from 0");
  }
  if (lease.kind != LeaseKind::kTrain) return DescribeRound(lease);
  std::vector<int64_t> samples =
      job.plan.Samples(lease.step, lease.begin, std::min(lease.end, lease.begin + kMostListed));
  std::ranges::sort(samples);
  return absl::StrCat(
      "these samples", traits.supplies_data ? "" : " of data.train", " in step ", lease.step,
      ", counted from 0: ", absl::StrJoin(samples, ", "),
      lease.size() > kMostListed ? absl::StrCat(" and ", lease.size() - kMostListed, " more") : "",
      traits.supplies_data ? DescribePlacesInEpoch(job, lease) : "");
}

absl::Status OutcomeOfStop(Purpose purpose, int64_t step, int64_t saved_step,
                           const absl::Status& save_failure) {
  if (purpose != Purpose::kTrain) {
    return absl::CancelledError("stopped before the last row; nothing was written");
  }
  if (step == 0) return absl::CancelledError("stopped before any new step");
  if (saved_step >= step) {
    return absl::CancelledError(
        absl::StrCat("stopped after step ", step,
                     ", with a checkpoint; run again with this output_dir to resume"));
  }
  return absl::UnavailableError(
      absl::StrCat("stopped after step ", step, ", but the last checkpoint is of step ", saved_step,
                   ": ", save_failure.ok() ? "a shard was lost" : save_failure.message()));
}

std::string DescribeActivity(const Activity& activity) {
  if (activity.total == 0) return activity.name;
  return absl::StrCat(activity.name, " (", int64_t{100} * activity.done / activity.total, "%)");
}

}  // namespace shoal::ps
