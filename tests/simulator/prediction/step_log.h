#ifndef TESTS_SIMULATOR_PREDICTION_STEP_LOG_H_
#define TESTS_SIMULATOR_PREDICTION_STEP_LOG_H_

#include <optional>
#include <string_view>
#include <vector>

#include "ps/coordinator/archive.h"
#include "ps/coordinator/recorder.h"

namespace shoal::simulator {

// The files of a job that starts afresh, never saves and never ends. They keep only its pace.
class StepLog : public ps::Recorder, public ps::Archive {
 public:
  // The training time at which each step was committed.
  const std::vector<double>& seconds() const { return seconds_; }

  void OnStep(const ps::StepRecord& record) override {
    seconds_.push_back(record.commit.position.seconds);
  }

  void OnMembers(const std::vector<ProcessEntry>& /*servers*/,
                 const std::vector<ProcessEntry>& /*workers*/) override {}
  absl::Status OnResolved(const Config& /*config*/, const Manifest& /*manifest*/,
                          int64_t /*total_steps*/) override {
    return {};
  }
  absl::Status OnStart(const Position& /*position*/) override { return {}; }
  absl::Status OnRows(int64_t /*end*/, std::string_view /*predictions*/) override { return {}; }
  void OnEvaluation(int64_t /*step*/, const Tally& /*tally*/, const Scores& /*scores*/) override {}
  absl::Status OnFinished(const Position& /*position*/, ps::Ending::Cause /*cause*/) override {
    return {};
  }

  absl::Status SaveTerms(const ps::Terms& /*terms*/) override { return {}; }
  absl::StatusOr<std::optional<Commit>> OpenNewest() override { return std::nullopt; }
  absl::StatusOr<Payload> Read(int /*chunk*/) override { return Payload(); }
  SaveTicket BeginSave(const Config& /*config*/, const Manifest& /*manifest*/,
                       const Commit& /*commit*/, const SavePlan& /*plan*/) override {
    return {};
  }
  void Save(int /*chunk*/, const Payload& /*state*/) override {}
  void EndSave(bool /*whole*/) override {}
  bool Backlogged() override { return false; }
  std::optional<absl::Status> SaveOutcome() override { return absl::OkStatus(); }

 private:
  std::vector<double> seconds_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_STEP_LOG_H_
