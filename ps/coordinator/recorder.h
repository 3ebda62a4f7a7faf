#ifndef PS_COORDINATOR_RECORDER_H_
#define PS_COORDINATOR_RECORDER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/monitor/table_metrics.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/protocol/transport/cluster_file.h"

namespace shoal::ps {

struct StepRecord {
  Commit commit;
  double loss = 0;
  double grad_norm = 0;
  int64_t samples = 0;
  int workers = 0;
  int64_t staleness = 0;
  double loss_scale = 1;    // The scale that the step was computed with.
  bool overflowed = false;  // The step was skipped, and the scale lowered.
  bool empty = false;       // The step was skipped because its counts add up to 0.
  Means logged;             // What a script gave to job.log in the step's batches.
};

// The step with which a job finishes, and why that one.
struct Ending {
  enum class Cause { kPlan, kPatience, kScript, kCommand };

  Cause cause = Cause::kPlan;
  int64_t step = 0;
};

// What a Recorder or an Archive answers while it does more in the background than a heartbeat
// allows. It is no failure: the call is repeated until it returns something else.
inline absl::Status InProgress() { return absl::UnavailableError("in progress"); }

// Where the coordinator's results go: the seam between it and the files. After a ResourceExhausted,
// as for a full disk, the call is repeated later; OnWeights and OnAllWeights then start over from
// the first weights. Any other failure ends the job.
class Recorder {
 public:
  virtual ~Recorder() = default;

  virtual void OnMembers(const std::vector<ProcessEntry>& servers,
                         const std::vector<ProcessEntry>& workers) = 0;
  // Comes with every heartbeat of a job that has tables, while its shards are placed.
  virtual void OnTables(const TableMetrics& /*metrics*/) {}
  // The job is about to fail by cluster.max_lease_failures. `cause` says how the last worker ended.
  virtual void OnLeaseFailures(std::string_view /*cause*/) {}
  // The first worker has told what the job is. `config` now has its device, precision and revision.
  virtual absl::Status OnResolved(const Config& config, const Manifest& manifest,
                                  int64_t total_steps) = 0;
  // Training starts, or goes on after a failure, from `position`. Later steps, and the evaluation
  // after this one, are void and will come again. Returns InProgress() while it verifies a large
  // best model.
  virtual absl::Status OnStart(const Position& position) = 0;
  virtual void OnStep(const StepRecord& /*record*/) {}
  // The evaluation under way has got to row `end`. `predictions` follow those of the last call.
  virtual absl::Status OnRows(int64_t end, std::string_view predictions) = 0;
  virtual void OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) = 0;

  // Whether train.patience has run out with the last evaluation, so that the job finishes there.
  virtual bool OutOfPatience() const { return false; }

  // Whether the current weights are to be exported, which training then waits for. Asked after each
  // evaluation, and after the job's last round with `last`.
  virtual bool WantsWeights(bool /*last*/) const { return false; }
  // Takes a range of the weights. Each range comes once, in any order, unless OnStart cuts in.
  virtual absl::Status OnWeights(int64_t /*offset*/, const Payload& /*values*/) { return {}; }
  // Takes the stored rows of a bucket, which counts from 0, in WeightsForm. Buckets come as ranges
  // do.
  virtual absl::Status OnBucket(int /*bucket*/, const Payload& /*rows*/) { return {}; }
  // OnAllWeights and OnFinished may return InProgress(). OnStart, or the job's end, may then cut
  // in before they are called again.
  virtual absl::Status OnAllWeights() { return {}; }

  // Whether the job's export will be a best model that was kept, rather than the current weights.
  virtual bool HasBest() const { return false; }
  // Reads `count` fp32 values of the best model, from `offset` in the flat space.
  virtual absl::StatusOr<Payload> ReadBest(int64_t /*offset*/, int64_t /*count*/) {
    return absl::InternalError("no best model is kept");
  }

  virtual absl::Status OnFinished(const Position& position, Ending::Cause cause) = 0;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_RECORDER_H_
