#ifndef PS_COORDINATOR_EXPORTER_H_
#define PS_COORDINATOR_EXPORTER_H_

#include <optional>

#include "ps/coordinator/activity.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// Gets a model out of the shards: to the recorder, and at the job's end to workers that collect it.
class Exporter {
 public:
  explicit Exporter(Context& context) : context_(context) {}

  // Begins an export of the current weights if the recorder wants one; see Recorder::WantsWeights.
  void StartIfWanted(bool last);
  // No step may be committed while this is true.
  bool busy() const { return pulling_ || writing_; }
  std::optional<Activity> activity() const;
  // Returns whether the job can go on: no export is under way, and none has failed.
  bool Continue();
  void OnWeights(const Weights& weights);
  void OnReply(const InquiryReply& reply);
  // Drops what was under way in a term that has ended.
  void Reset();

  // Returns whether the workers have the final weights, if they collect them.
  bool HandOut();
  // The lease that every admitted worker is given from the first HandOut on.
  const std::optional<Lease>& final_lease() const { return final_lease_; }
  // Answers a worker's pull of the best model; see WorkerOrder::from_export.
  void OnPull(PeerId worker, const Pull& pull);

 private:
  void Start();

  Context& context_;
  std::optional<Transfer> pulling_;
  int pulled_ = 0;        // How many chunks and buckets of this export the recorder has.
  bool writing_ = false;  // The recorder has them all, and has yet to say how that ended.
  std::optional<Lease> final_lease_;
  absl::Duration uncollected_at_;  // When no worker had finished final_lease_ for the last time.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_EXPORTER_H_
