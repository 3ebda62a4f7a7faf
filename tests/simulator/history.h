#ifndef TESTS_SIMULATOR_HISTORY_H_
#define TESTS_SIMULATOR_HISTORY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ps/coordinator/archive.h"
#include "ps/coordinator/recorder.h"
#include "tests/simulator/background_work.h"
#include "tests/simulator/ledger.h"
#include "tests/simulator/reference.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/toy_model.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// The Recorder of all of a run's coordinators. It works out for itself each version that they
// decide, from the ledger, and fails the world when what they record is not what the job defines.
class History : public ps::Recorder {
 public:
  // The references must outlive the object. `terms` is what the disk holds.
  History(World& world, const Scenario& scenario, const ToyModel& model, Ledger& ledger,
          const ps::Terms& terms);

  // Returns null if the step has no version, or if a rewind has made that void.
  const Version* Find(int64_t step) const {
    return 0 <= step && step <= last_step() ? &versions_[step] : nullptr;
  }
  int64_t last_step() const { return std::ssize(versions_) - 1; }
  uint64_t live_term() const { return terms_.live; }
  // What a coordinator would find in the run's folder.
  const std::optional<Manifest>& manifest() const { return manifest_; }
  bool finished() const { return finished_; }
  const std::vector<float>& exported_weights() const {
    return HasBest() ? *best_weights_ : versions_.back().weights;
  }

  // From now on the job may finish with any step.
  void AllowEarlyFinish() { may_finish_early_ = true; }
  // While the disk is full, all that would write a file fails, and changes nothing.
  void SetFull(bool full) { full_ = full; }
  // The outcome of writing a file now.
  absl::Status Write() const;

  // ServerFaults::kOneAtATime's promise rests on which server has applied what, and which one
  // fails.
  void OnApplied(PeerId server, int64_t step) { applied_[server] = step; }
  void SetFailingServer(PeerId server) { failing_server_ = server; }

  void OnMembers(const std::vector<ProcessEntry>&, const std::vector<ProcessEntry>&) override {}
  absl::Status OnResolved(const Config&, const Manifest& manifest, int64_t) override;
  absl::Status OnStart(const Position& position) override;
  void OnStep(const ps::StepRecord& record) override;
  absl::Status OnRows(int64_t end, std::string_view predictions) override;
  void OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) override;
  bool OutOfPatience() const override;
  // Wants the last weights, and with a best_metric those of every evaluation too.
  bool WantsWeights(bool last) const override { return last || owed_weights_; }
  absl::Status OnWeights(int64_t offset, const Payload& values) override;
  absl::Status OnBucket(int bucket, const Payload& rows) override;
  absl::Status OnAllWeights() override;
  // The model of the first evaluation stays the best.
  bool HasBest() const override { return best_weights_.has_value(); }
  absl::StatusOr<Payload> ReadBest(int64_t offset, int64_t count) override;
  absl::Status OnFinished(const Position& position, ps::Ending::Cause cause) override;

 private:
  bool EvaluatesAfter(int64_t step) const;
  // The job's last step unless a command ends it, whatever the cluster does.
  int64_t DueLastStep() const;
  absl::Status WriteExport();
  void ForgetExport();
  void CheckNothingLost(int64_t start);
  void CheckSamples(int64_t step, const std::vector<float>& sum);
  void CheckLoggedSamples(const ps::StepRecord& record);
  void CheckRowSamples(int64_t step, const RowGradients& sum);
  bool MatchesReference(const ps::StepRecord& record, const Version& version) const;
  void CountTableEvents(const Version& version);
  void CheckEpoch(int64_t last_step);

  World& world_;
  const Scenario& scenario_;
  const ToyModel& model_;
  Ledger& ledger_;
  const ps::Terms& terms_;
  std::vector<Version> reference_;  // Empty if steps may be stale or rounded.

  std::optional<Manifest> manifest_;
  std::vector<Version> versions_;
  std::map<int64_t, std::vector<float>> counters_;  // Each step's ToyModel::kCounters.
  std::set<int64_t> evaluated_;
  std::string predictions_;  // The lines of the evaluation under way.
  bool owed_weights_ = false;
  std::set<int64_t> exported_;  // The offsets that the export under way has got.
  std::set<int> exported_buckets_;
  int64_t exported_step_ = -1;
  std::optional<std::vector<float>> best_weights_;
  BackgroundWork starting_{world_, scenario_, "files: a start takes a while"};
  BackgroundWork exporting_{world_, scenario_, "files: an export takes a while"};
  BackgroundWork finishing_{world_, scenario_, "files: the finish takes a while"};
  bool finished_ = false;
  bool may_finish_early_ = false;
  bool full_ = false;
  std::map<PeerId, int64_t> applied_;
  PeerId failing_server_ = 0;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_HISTORY_H_
