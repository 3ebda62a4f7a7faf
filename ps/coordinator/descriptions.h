// The wording of a job's start-up, of its leases and of its ending.
#ifndef PS_COORDINATOR_DESCRIPTIONS_H_
#define PS_COORDINATOR_DESCRIPTIONS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ps/coordinator/activity.h"
#include "ps/coordinator/job.h"

namespace shoal::ps {

// The lines that say at start-up what the job is.
std::vector<std::string> DescribeJob(const Job& job);

// Names the round of `lease`: "step 7".
std::string DescribeRound(const Lease& lease);
// Names the samples of `lease`, so that the user can find them in the data.
std::string DescribeSamples(const Job& job, const Lease& lease);

// The outcome of a job that was stopped after `step` and has a checkpoint of `saved_step`. It is
// Cancelled unless steps were lost. `save_failure` says why the last checkpoint failed, if it did.
absl::Status OutcomeOfStop(Purpose purpose, int64_t step, int64_t saved_step,
                           const absl::Status& save_failure);

// Returns text such as "saving the checkpoint of step 5 (40%)".
std::string DescribeActivity(const Activity& activity);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DESCRIPTIONS_H_
