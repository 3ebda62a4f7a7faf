#ifndef PS_COORDINATOR_JOB_H_
#define PS_COORDINATOR_JOB_H_

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "common/protocol/step_plan.h"
#include "common/tables/row_block.h"

namespace shoal::ps {

// A config together with what the first worker found when it read the model and the data.
struct Job {
  // Has the device, precision, wire, the model's revision and any tables' optimizer resolved.
  Config config;
  Manifest manifest;
  StepPlan plan;
  ChunkLayout layout;
  std::string kernels;  // The first worker's Offer::kernels.

  // Fails if the config does not fit the model or the data.
  static absl::StatusOr<Job> Resolve(Config config, const Offer& first);

  bool EvaluatesAfter(int64_t step) const;
  // The StateForm of the job's tables.
  RowForm BucketStateForm() const;
  // Whether `chunk` is a bucket's number, and `rows` can be that bucket in `form`.
  bool FitsBucket(int chunk, const Payload& rows, const RowForm& form) const;
  // Leases begin at multiples of this.
  int64_t lease_grain() const {
    return std::max<int64_t>(manifest.traits.fixed_micro_batch_size, 1);
  }
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_JOB_H_
