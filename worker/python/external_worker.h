#ifndef WORKER_PYTHON_EXTERNAL_WORKER_H_
#define WORKER_PYTHON_EXTERNAL_WORKER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/monitor/trace.h"
#include "common/config/policy.h"
#include "worker/client/client.h"
#include "worker/client/lease_loop.h"
#include "worker/python/initial_weights.h"
#include "worker/python/requests.h"
#include "worker/python/script_tables.h"

namespace shoal::python {

// Drives a LeaseLoop for a script, which computes the micro-batches. It cuts each lease into those,
// with their samples and seeds. One thread uses it at a time.
//
// The script calls Join, MakeOffer, and then Next and the matching Finish until Next gives an end.
// A lease that a lookup has found to be lost needs no Finish.
// The methods throw if a request lacks a field; shoal/_joining.py and _leases.py write them.
class ExternalWorker {
 public:
  // Waits for the job's config, and answers with the settings that the script needs. The answer is
  // null if the job is done already, or on Interrupt.
  Answer Join(const Json& request);
  // `weights` is the address of the flat space, with its initial values, and must stay good until
  // Leave. The script may change what is not frozen until the first Next. The answer's `gradient`
  // lasts as long as the worker, and may be written between Next and FinishTraining. With `cuda`,
  // the script may pin both. Both are 0 in a model that has only `tables`. Leases name the batches
  // that are `likely_next` only if the script `prefetches`, and the `coming` ones only if it
  // `gives_lengths`. With `eval_rows`, a lease that evaluates has `batches` of rows.
  Answer MakeOffer(const Json& request);

  // Waits until there is something to do and the weights for it are in place. The answer's `kind`
  // is train, check or evaluate; or finished, with the final weights, the path of the `export` if
  // this worker can see that, and the `collected_tables`; or stopped, without them.
  // With `in_parts`, a lease for training comes as `pulling` once its pull has begun. The script
  // then calls AwaitWeights up to the end of the flat space, and BeginTraining. With
  // `postpones_pull`, it comes as `pulling` before that, and the script first calls PullWeights.
  Answer Next(const Json& request);
  // Starts the pull of all but the `deferred` ranges, which are whole chunks: see the offer's
  // `trained_chunks`. The script may call BeginTraining at once, and read weights as they come.
  Answer PullWeights(const Json& request);
  // Waits for up to `patience` seconds for the weights before `end`. Answers with the offset up to
  // which they are in place, or with null if the lease is lost.
  Answer WeightsReady(const Json& request);
  // Starts to pull `ranges` of the deferred chunks. One such pull may be under way at a time.
  Answer RequestWeights(const Json& request);
  // Waits for up to `patience` seconds for that pull. Answers whether it has ended, or with null if
  // the lease is lost.
  Answer AwaitRequestedWeights(const Json& request);
  // Waits until the weights before `end` are in place. Answers false if the lease is lost.
  Answer AwaitWeights(const Json& request);
  // Answers as Next does with the kind train.
  Answer BeginTraining(const Json& request);
  // Names all `ranges` of the gradient that are zero and need not travel. Within what has been
  // released, they must be those of the lease's last such call.
  Answer SetUnpushed(const Json& request);
  // Starts to push the gradient from `begin` on, which must be final: shards keep what they get.
  Answer Release(const Json& request);
  // Answers with a micro-batch that may start from the same buffers as the one at `position` of
  // `step`: another of that step if there is one, and else one of the nearest step.
  Answer Neighbour(const Json& request);
  // `batches` has a tally for each micro-batch. If `overflowed`, a gradient did not fit in fixed
  // point, and the step is skipped. With `ends_job`, here or in an evaluation, the job ends there.
  Answer FinishTraining(const Json& request);
  Answer FinishCheck(const Json& request);
  Answer FinishEvaluation(const Json& request);
  // Any lease goes to another worker. A `reason` that is not empty counts against that lease.
  Answer Leave(const Json& request);

  // Answers with the bytes that this process could still get, or with null if no bound is known.
  Answer FreeBytes(const Json& request);

  ScriptTables& tables() { return tables_; }

  // Leaves as on a stop signal, which soon ends any wait. Any thread may call it at any time.
  void Interrupt() { interrupted_ = true; }

 private:
  const Config& config() const { return client_->config(); }
  const StepPlan& plan() const { return loop_->plan(); }
  int64_t grain() const { return LeaseGrain(config()); }

  void LeaveWith(const absl::Status& reason, Departure departure = Departure::kOrdinary);
  // Returns the answer of Next for `lease`, with the fields of all kinds added to `fields`.
  Json Assignment(std::string_view kind, const Lease& lease, Json fields) const;
  float FixedPointLimitIn(const Lease& lease) const;
  Json End();
  // Returns the paths by which this worker sees the job's output folder.
  std::vector<std::string> VisibleFolders() const;
  Json ExportPath() const;
  uint64_t SeedOf(int64_t step, int64_t position, int64_t row = 0) const;
  Json BatchAt(int64_t step, int64_t position) const;
  // Returns the micro-batches at the positions of `lease` in `step`.
  Json BatchesIn(const Lease& lease, int64_t step) const;
  // Returns the runs of rows in a lease that evaluates.
  Json RowsIn(const Lease& lease) const;
  Tally TallyIn(const Json& batch) const;
  worker::FlatValues Gradient() const;

  std::atomic<bool> interrupted_ = false;
  std::string joined_folder_;  // The run's folder, if the script has joined by that.
  std::string weights_file_;
  bool prefetches_ = false;
  bool gives_lengths_ = false;
  bool evaluates_by_rows_ = false;
  ParameterList parameters_;
  ScriptTables tables_;
  absl::Span<float> weights_;
  std::optional<InitialWeights> initial_weights_;
  std::optional<worker::LeaseLoop> loop_;
  Lease lease_;  // The last lease that Next has given.
  std::shared_ptr<std::byte> private_gradient_;
  std::byte* gradient_ = nullptr;
  std::optional<TraceSpan> compute_span_;
  // The client is destroyed first, because it uses the other members until then.
  std::unique_ptr<worker::Client> client_;
};

}  // namespace shoal::python

#endif  // WORKER_PYTHON_EXTERNAL_WORKER_H_
