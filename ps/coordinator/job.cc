#include "ps/coordinator/job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/file/table_keys.h"
#include "common/config/policy.h"
#include "common/optimizer/optimizer.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {

absl::StatusOr<Job> Job::Resolve(Config config, const Offer& first) {
  if (config.cluster.shards_on == ShardsOn::kGpu && first.device == DeviceKind::kCpu) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("cluster.shards_on"),
                     " is gpu, but the first worker has no GPU; set it to auto"));
  }
  const Manifest& manifest = first.manifest;
  if (!manifest.parameters.tables().empty()) {
    config.tables.optimizer = config.tables.OptimizerBeside(config.optimizer);
  } else if (const std::string_view key = FirstTableKey(config); !key.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place(key),
                     " has no effect, since the model has no table; it needs a shoal.Embedding, a "
                     "shoal.EmbeddingBag or an embedding with sparse=True, or else remove it"));
  }
  RETURN_IF_ERROR(Optimizer::Create(config, manifest.parameters).status());
  ASSIGN_OR_RETURN(StepPlan plan, StepPlan::Create(config, manifest.train_samples));
  config.cluster.device = first.device;
  config.train.precision = config.train.precision.value_or(first.precision);
  config.cluster.wire = WireFor(config, *config.train.precision);
  if (!manifest.revision.empty()) config.model.revision = manifest.revision;
  return Job{std::move(config), manifest, std::move(plan), ChunkLayout(manifest.parameters),
             first.kernels};
}

bool Job::EvaluatesAfter(int64_t step) const {
  const int64_t interval = config.train.eval_every_steps.value_or(plan.steps_per_epoch());
  return manifest.eval_samples > 0 &&
         ((step > 0 && step % interval == 0) || step >= plan.total_steps());
}

RowForm Job::BucketStateForm() const {
  return StateForm(manifest.parameters.tables(), config.tables.OptimizerBeside(config.optimizer));
}

bool Job::FitsBucket(int chunk, const Payload& rows, const RowForm& form) const {
  const ChunkRange buckets = layout.buckets();
  return buckets.Contains(chunk) && ParseBucket(rows, form, manifest.parameters.tables(),
                                                chunk - buckets.begin, buckets.size());
}

}  // namespace shoal::ps
