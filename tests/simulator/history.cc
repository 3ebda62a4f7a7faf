#include "tests/simulator/history.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::simulator {

using absl::StrCat;

History::History(World& world, const Scenario& scenario, const ToyModel& model, Ledger& ledger,
                 const ps::Terms& terms)
    : world_(world),
      scenario_(scenario),
      model_(model),
      ledger_(ledger),
      terms_(terms),
      versions_{FirstVersion(scenario.config, model)} {
  if (scenario.config.cluster.staleness_bound() == 0 && !scenario.in_int8()) {
    reference_ = ReferenceRun(scenario.config, model);
  }
}

absl::Status History::Write() const {
  if (!full_) return absl::OkStatus();
  world_.Count("disk: refuses a write");
  return absl::ResourceExhaustedError("no space left on device");
}

absl::Status History::WriteExport() {
  if (full_) ForgetExport();
  return Write();
}

void History::ForgetExport() {
  exported_.clear();
  exported_buckets_.clear();
  exporting_.Abandon();
}

bool History::EvaluatesAfter(int64_t step) const {
  const int64_t interval =
      scenario_.config.train.eval_every_steps.value_or(model_.plan().steps_per_epoch());
  return scenario_.eval_samples > 0 && step % interval == 0;
}

bool History::OutOfPatience() const {
  return scenario_.patience_step > 0 && last_step() >= scenario_.patience_step;
}

int64_t History::DueLastStep() const {
  int64_t step = 1;
  while (
      step < model_.plan().total_steps() && step != scenario_.stop_step &&
      !(scenario_.patience_step > 0 && step >= scenario_.patience_step && EvaluatesAfter(step))) {
    ++step;
  }
  return step;
}

absl::Status History::OnResolved(const Config&, const Manifest& manifest, int64_t) {
  RETURN_IF_ERROR(Write());
  manifest_ = manifest;
  return absl::OkStatus();
}

absl::Status History::OnStart(const Position& position) {
  RETURN_IF_ERROR(Write());
  if (exporting_.under_way() || finishing_.under_way()) world_.Count("files: writing is cut short");
  ForgetExport();
  finishing_.Abandon();
  RETURN_IF_ERROR(starting_.Continue());
  const Version* start = Find(position.step);
  if (start == nullptr || start->record.commit.position.updates != position.updates) {
    world_.Fail(StrCat("the job goes on from step ", position.step, ", which is void"));
    return absl::OkStatus();
  }
  CheckNothingLost(position.step);
  if (last_step() > 0) {
    world_.Count(position.step < last_step() ? "recovery: steps replayed" : "recovery: none lost");
  }
  versions_.erase(versions_.begin() + position.step + 1, versions_.end());
  evaluated_.erase(evaluated_.lower_bound(position.step), evaluated_.end());
  predictions_.clear();
  owed_weights_ = false;
  exported_step_ = -1;
  applied_.clear();
  finished_ = false;
  return absl::OkStatus();
}

void History::CheckNothingLost(int64_t start) {
  if (scenario_.server_faults == ServerFaults::kGraceful && start < last_step()) {
    world_.Fail(StrCat("a leave or a stop lost the steps from ", start + 1, " to ", last_step()));
  }
  if (scenario_.server_faults != ServerFaults::kOneAtATime) return;
  for (const auto& [server, step] : applied_) {
    if (server != failing_server_ && start < step) {
      world_.Fail(StrCat("step ", step, " is replayed, though server ", server, " had applied it"));
    }
  }
}

void History::OnStep(const ps::StepRecord& record) {
  const int64_t step = record.commit.position.step;
  if (step != last_step() + 1) {
    return world_.Fail(StrCat("step ", step, " is recorded after step ", last_step()));
  }
  if (starting_.under_way()) world_.Fail(StrCat("step ", step, " overtakes the start"));
  if (owed_weights_) world_.Fail(StrCat("step ", step, " overtakes an export"));
  const std::vector<float> sum = ledger_.Sum(live_term(), step);
  const RowGradients& row_sum = ledger_.RowSum(live_term(), step);
  if (model_.layout().trained().size() > 0) {
    CheckSamples(step, sum);
    if (step % model_.plan().steps_per_epoch() == 0) CheckEpoch(step);
  }
  if (model_.tables().trained()) CheckRowSamples(step, row_sum);
  if (model_.manifest().traits.supplies_data) CheckLoggedSamples(record);

  // A stale step's loss depends on whose result came first, so only the reference can check it.
  const Tally tally{record.loss, model_.plan().StepSize(step)};
  const Version& version =
      versions_.emplace_back(NextVersion(scenario_.config, model_, versions_.back(), tally, sum,
                                         row_sum, ledger_.OldestRead(live_term(), step)));
  const int64_t staleness = version.record.staleness;
  if (staleness > scenario_.config.cluster.staleness_bound() || staleness != record.staleness) {
    world_.Fail(StrCat("step ", step, " is ", staleness, " stale, reported as ", record.staleness));
  }
  if (!SameDecision(record.commit, version.record.commit)) {
    world_.Fail(StrCat("the commit of step ", step, " does not follow from its pushes"));
  }
  if (!reference_.empty() && !MatchesReference(record, version)) {
    world_.Fail(StrCat("step ", step, " differs from that of a sync run on one worker"));
  }
  if (record.commit.apply && (scenario_.poisoned_steps >> step % 64 & 1) != 0) {
    world_.Fail(StrCat("step ", step, " is applied, though it is not finite"));
  }
  world_.Count(!record.commit.apply ? "step: skipped"
               : staleness > 0      ? "step: stale"
                                    : "step: fresh");
  if (scenario_.buckets > 0) CountTableEvents(version);
}

bool History::MatchesReference(const ps::StepRecord& record, const Version& version) const {
  const Version& reference = reference_[record.commit.position.step];
  for (int bucket = 0; bucket < scenario_.buckets; ++bucket) {
    if (version.tables.State(bucket).bytes() != reference.tables.State(bucket).bytes()) {
      return false;
    }
  }
  return SameDecision(record.commit, reference.record.commit) &&
         record.loss == reference.record.loss && record.logged == reference.record.logged &&
         SameBits(version.weights, reference.weights);
}

void History::CountTableEvents(const Version& version) {
  const ReferenceTables::Changes& changes = version.tables.changes();
  const Commit& commit = version.record.commit;
  if (changes.admitted_rows > 0) world_.Count("tables: a candidate is admitted");
  if (changes.expired_candidates > 0) world_.Count("tables: a candidate expires");
  if (changes.expired_rows > 0) {
    world_.Count(commit.apply ? "tables: a row expires"
                              : "tables: a row expires in a skipped step");
  }
  if (std::ranges::any_of(commit.idle, &Idleness::now)) world_.Count("tables: one is idle");
  if (version.record.staleness > 0) world_.Count("tables: a step is stale");
  if (scenario_.config.train.deterministic) world_.Count("tables: a step is in fixed point");
  if (scenario_.parameters == 0) world_.Count("tables: a step trains nothing else");
  if (!model_.tables().trained()) world_.Count("tables: all are frozen in a step");
}

void History::CheckSamples(int64_t step, const std::vector<float>& sum) {
  std::vector<float> planned(ToyModel::kCounters);
  for (const int64_t sample : model_.plan().Samples(step, 0, model_.plan().StepSize(step))) {
    ++planned[sample % ToyModel::kCounters];
  }
  // The errors of int8 add up to less than a fifth, and a poisoned value spoils its whole block.
  auto same = [&](float count, float found) {
    return scenario_.in_int8() ? std::isnan(found) || std::abs(found - count) < 0.2
                               : found == count;
  };
  for (int chunk = 0; chunk < model_.layout().trained().end; ++chunk) {
    if (!std::equal(planned.begin(), planned.end(), &sum[model_.layout().Offset(chunk)], same)) {
      world_.Fail(StrCat("chunk ", chunk, " does not have each sample of step ", step, " once"));
    }
  }
  counters_[step] = std::move(planned);
}

void History::CheckLoggedSamples(const ps::StepRecord& record) {
  const int64_t step = record.commit.position.step;
  Mean planned;
  for (const int64_t sample : model_.plan().Samples(step, 0, model_.plan().StepSize(step))) {
    planned += {static_cast<double>(sample), 1};
  }
  const auto logged = record.logged.find("sample");
  if (logged == record.logged.end() || logged->second != planned) {
    world_.Fail(StrCat("the logged means do not have each sample of step ", step, " once"));
  }
}

void History::CheckRowSamples(int64_t step, const RowGradients& sum) {
  RowGradients planned;
  for (const int64_t sample : model_.plan().Samples(step, 0, model_.plan().StepSize(step))) {
    model_.tables().AddGradient(sample, model_.tables().Lookups(step, sample), /*hash=*/0, planned);
  }
  auto same = [](const auto& a, const auto& b) {
    const double marks = b.second.values[0];  // A poisoned step may have spoilt these.
    return a.first == b.first && a.second.count == b.second.count &&
           (a.second.values[0] == marks || std::isinf(marks));
  };
  if (!std::ranges::equal(planned, sum, same)) {
    world_.Fail(StrCat("the rows do not have each sample of step ", step, " once"));
  }
}

void History::CheckEpoch(int64_t last_step) {
  std::vector<float> unused(ToyModel::kCounters);
  for (int64_t i = 0; i < scenario_.train_samples; ++i) ++unused[i % ToyModel::kCounters];
  for (int64_t step = last_step; step > last_step - model_.plan().steps_per_epoch(); --step) {
    for (int i = 0; i < ToyModel::kCounters; ++i) unused[i] -= counters_[step][i];
  }
  if (unused != std::vector<float>(ToyModel::kCounters)) {
    world_.Fail(StrCat("the epoch that ends in step ", last_step, " has not each sample once"));
  }
}

absl::Status History::OnRows(int64_t end, std::string_view predictions) {
  RETURN_IF_ERROR(Write());
  predictions_ += predictions;
  if (std::ranges::count(predictions_, '\n') != end) world_.Fail("a row is lost or comes twice");
  return absl::OkStatus();
}

void History::OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) {
  const int64_t samples = scenario_.eval_samples;
  const ToyModel::Result whole =
      versions_.back().Compute(model_, {0, LeaseKind::kEvaluate, step, 0, samples, samples});
  Scores recorded = scores;
  recorded.predictions = std::exchange(predictions_, "");
  owed_weights_ = !scenario_.config.train.best_metric.empty();
  if (step != last_step() || !evaluated_.insert(step).second) {
    world_.Fail(StrCat("the evaluation of step ", step, " is recorded twice or out of turn"));
  } else if (tally != whole.tally || recorded != whole.scores) {
    world_.Fail(StrCat("the evaluation of step ", step, " is not of each sample at that version"));
  }
  world_.Count("step: evaluated");
}

absl::Status History::OnWeights(int64_t offset, const Payload& values) {
  RETURN_IF_ERROR(WriteExport());
  const absl::Span<const float> weights = values.As<float>();
  if (!exported_.insert(offset).second ||
      !SameBits(weights, {&versions_.back().weights[offset], weights.size()})) {
    world_.Fail(StrCat("the exported weights at ", offset, " are wrong or come twice"));
  }
  return absl::OkStatus();
}

absl::Status History::OnBucket(int bucket, const Payload& rows) {
  RETURN_IF_ERROR(WriteExport());
  if (bucket < 0 || bucket >= scenario_.buckets || !exported_buckets_.insert(bucket).second ||
      rows.bytes() != versions_.back().tables.Weights(bucket).bytes()) {
    world_.Fail(StrCat("the exported rows of bucket ", bucket, " are wrong or come twice"));
  }
  world_.Count("tables: a bucket is exported");
  return absl::OkStatus();
}

absl::Status History::OnAllWeights() {
  RETURN_IF_ERROR(WriteExport());
  if (std::ssize(exported_) != model_.layout().chunks()) world_.Fail("an export lacks a chunk");
  if (std::ssize(exported_buckets_) != scenario_.buckets) world_.Fail("an export lacks a bucket");
  RETURN_IF_ERROR(exporting_.Continue());
  if (owed_weights_ && !HasBest()) best_weights_ = versions_.back().weights;
  if (std::exchange(owed_weights_, false)) world_.Count("step: exported as the best");
  ForgetExport();
  exported_step_ = last_step();
  return absl::OkStatus();
}

absl::StatusOr<Payload> History::ReadBest(int64_t offset, int64_t count) {
  const auto copy = std::make_shared<std::vector<float>>(exported_weights());
  return Payload(copy, absl::MakeConstSpan(*copy).subspan(offset, count));
}

absl::Status History::OnFinished(const Position& position, ps::Ending::Cause cause) {
  RETURN_IF_ERROR(Write());
  RETURN_IF_ERROR(finishing_.Continue());
  const bool as_asked =
      may_finish_early_ && cause == ps::Ending::Cause::kCommand && position.step <= DueLastStep();
  if ((position.step != DueLastStep() && !as_asked) || last_step() != position.step ||
      exported_step_ != position.step) {
    world_.Fail("the job finished with another step than was due, or without all its weights");
  }
  constexpr std::array kCauses = {"end: as planned", "end: out of patience", "end: by job.stop()",
                                  "end: by command"};
  world_.Count(kCauses[static_cast<int>(cause)]);
  std::set<int64_t> due;
  for (int64_t step = 1; step <= position.step && scenario_.eval_samples > 0; ++step) {
    if (EvaluatesAfter(step) || step == position.step) due.insert(step);
  }
  if (evaluated_ != due) world_.Fail("the job finished with other evaluations than were due");
  finished_ = true;
  return absl::OkStatus();
}

}  // namespace shoal::simulator
