#include "worker/python/external_worker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/philox.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/protocol/limits.h"
#include "common/tensors/name_pattern.h"

namespace shoal {
namespace {

// No sample has this place in a step.
constexpr int64_t kOutsideSteps = UINT32_MAX;

std::string Describe(const ParameterList& parameters, int64_t samples) {
  int64_t trained = 0;
  int64_t frozen = 0;
  int64_t buffers = 0;
  for (const Parameter& tensor : parameters.tensors()) {
    (tensor.is_statistic() ? buffers : tensor.frozen ? frozen : trained) += tensor.size;
  }
  return absl::StrCat("Model: external; ", Counted(trained, "trained parameter"), ", ",
                      Counted(frozen, "frozen one"), ", ", Counted(buffers, "value"),
                      " in buffers; ", Counted(samples, "sample"));
}

}  // namespace

absl::StatusOr<bool> ExternalWorker::Join(const Target& target) {
  ASSIGN_OR_RETURN(const JoinTarget parsed, JoinTarget::Parse(target.join, target.key_file));
  ASSIGN_OR_RETURN(client_,
                   Client::Join(parsed, {.join_timeout = target.timeout,
                                         .labels = target.labels,
                                         .interrupted = [this] { return interrupted_.load(); }}));
  if (!client_) return false;
  if (config().model.is_external()) return true;
  absl::Status other_job = absl::InvalidArgumentError(
      absl::StrCat("the job's model.type is ", ModelTypeName(config().model.type),
                   ", and shoal.join needs external"));
  // The job is not this script's, so the refusal must not end it.
  Leave(other_job, Departure::kOrdinary);
  return other_job;
}

absl::Status ExternalWorker::Freeze(ParameterList& parameters) const {
  for (const std::string& pattern : config().model.freeze) {
    RETURN_IF_ERROR(CheckPattern(pattern, config().Place("model.freeze"), parameters));
    for (size_t i = 0; i < parameters.tensors().size(); ++i) {
      if (Matches(pattern, parameters.tensors()[i])) parameters.Freeze(i);
    }
  }
  const auto trains = [](const Parameter& tensor) {
    return !tensor.frozen && !tensor.is_statistic();
  };
  if (std::ranges::any_of(parameters.tensors(), trains)) return absl::OkStatus();
  return absl::InvalidArgumentError("the model has no parameter to train: all are frozen");
}

absl::Status ExternalWorker::MakeOffer(Model model, absl::Span<float> weights) {
  if (model.parameters.total_size() > kMaxModelParameters) {
    return absl::InvalidArgumentError(absl::StrCat("the model is too large; the limit is ",
                                                   Counted(kMaxModelParameters, "parameter")));
  }
  if (const absl::Status frozen = Freeze(model.parameters); !frozen.ok()) {
    client_->Leave(frozen, Departure::kBadJobFiles);
    return frozen;
  }
  ASSIGN_OR_RETURN(plan_, StepPlan::Create(config(), model.samples));
  parameters_ = model.parameters;
  weights_ = weights;

  const size_t bytes =
      weights.size() * (config().train.deterministic ? sizeof(int64_t) : sizeof(float));
  gradient_ = client_->SharePushMemory(bytes);
  if (gradient_ == nullptr) {
    private_gradient_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    gradient_ = private_gradient_.get();
  }
  client_->MakeOffer({.manifest = {.parameters = std::move(model.parameters),
                                   .train_samples = model.samples,
                                   .eval_samples = model.evaluates ? 1 : 0,
                                   .train_fingerprint = model.data_fingerprint,
                                   .traits = {.fixed_micro_batch_size = config().lease_grain(),
                                              .supplies_data = true,
                                              .answers_data_checks = true,
                                              .evaluates_by_callback = true,
                                              .collects_final_weights = true}},
                      .device = model.device,
                      .hardware = std::move(model.hardware),
                      .notes = {Describe(parameters_, model.samples)},
                      .precision = config().train.precision.value_or(Precision::kFp32),
                      .kernels = std::move(model.kernels)},
                     weights);
  return absl::OkStatus();
}

absl::StatusOr<ExternalWorker::Assignment> ExternalWorker::Next() {
  if (!initial_weights_) initial_weights_.emplace(parameters_, weights_);
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, client_->NextLease());
    if (!lease) return End();
    collected_.reset();
    if (lease->kind == LeaseKind::kInitialize) {
      if (std::exchange(overwritten_, false)) RETURN_IF_ERROR(initial_weights_->Restore());
      client_->FinishLease({}, absl::Span<const float>(weights_));
    } else if (Pull()) {
      if (lease->kind != LeaseKind::kCollect) return Assign(*lease);
      collected_ = lease;
      client_->FinishEvaluation({}, {});
    }
  }
}

bool ExternalWorker::Pull() {
  overwritten_ = true;
  client_->PullWeights({});
  if (client_->AwaitWeights(std::ssize(weights_))) return true;
  client_->EndLostLease();
  return false;
}

absl::StatusOr<ExternalWorker::Assignment> ExternalWorker::Assign(const Lease& lease) {
  if (lease.kind == LeaseKind::kEvaluate) {
    return Assignment{Assignment::Kind::kEvaluate, lease, SeedOf(lease.step, kOutsideSteps)};
  }
  if (lease.kind == LeaseKind::kCheck) {
    if (lease.step >= plan_->total_steps()) {
      return absl::InternalError("the coordinator asked for a check after the last step");
    }
    return Assignment{
        .kind = Assignment::Kind::kCheck, .lease = lease, .batches = {BatchAt(lease.step + 1, 0)}};
  }
  if (lease.step > plan_->total_steps() || lease.total != plan_->StepSize(lease.step) ||
      lease.begin % config().lease_grain() != 0) {
    return absl::InternalError("the coordinator gave a lease that does not fit the data");
  }
  compute_span_.emplace("compute", lease.step);
  compute_span_->Count("samples", static_cast<double>(lease.size()));
  const int64_t bound = config().cluster.staleness_bound();
  return Assignment{
      .kind = Assignment::Kind::kTrain,
      .lease = lease,
      .staleness = bound == 0 ? 0
                              : std::clamp<int64_t>(lease.newest_version() - client_->OldestRead(),
                                                    0, bound),
      .batches = Cut(lease, lease.step),
      .likely_next = Cut(lease, lease.step + 1)};
}

ExternalWorker::Assignment ExternalWorker::End() {
  Leave(absl::OkStatus());
  const std::optional<Stop>& stop = client_->stop();
  if (!collected_ || !stop || !stop->outcome.ok()) return {};
  return {.kind = Assignment::Kind::kFinished,
          .lease = *collected_,
          .seed = SeedOf(collected_->step + 1, kOutsideSteps),
          .elected = stop->elected};
}

uint64_t ExternalWorker::SeedOf(int64_t step, int64_t position) const {
  const PhiloxBlock block =
      Philox(KeyFor(config().seed, RandomPurpose::kExternalSeeds),
             {static_cast<uint32_t>(step), static_cast<uint32_t>(position), 0, 0});
  return (uint64_t{block[1]} << 32 | block[0]) >> 1;  // So that it fits a signed integer too.
}

ExternalWorker::MicroBatch ExternalWorker::BatchAt(int64_t step, int64_t position) const {
  const int64_t end = std::min(position + config().lease_grain(), plan_->StepSize(step));
  return {step, plan_->Epoch(step), position, SeedOf(step, position),
          plan_->Samples(step, position, end)};
}

ExternalWorker::MicroBatch ExternalWorker::Neighbour(int64_t step, int64_t position) const {
  const int64_t size = config().lease_grain();
  if (position > 0) return BatchAt(step, 0);
  if (size < plan_->StepSize(step)) return BatchAt(step, size);
  return BatchAt(std::max<int64_t>(1, step - 1), 0);
}

std::vector<ExternalWorker::MicroBatch> ExternalWorker::Cut(const Lease& place,
                                                            int64_t step) const {
  const int64_t end = step > plan_->total_steps() ? 0 : std::min(place.end, plan_->StepSize(step));
  const int64_t size = config().lease_grain();
  std::vector<MicroBatch> batches;
  for (int64_t begin = place.begin; begin < end; begin += size) {
    batches.push_back(BatchAt(step, begin));
  }
  return batches;
}

Tally ExternalWorker::Rounded(const Tally& batch) const {
  return {config().train.deterministic ? RoundForExactSums(batch.loss_sum) : batch.loss_sum,
          batch.count};
}

void ExternalWorker::FinishTraining(absl::Span<const Tally> batches, bool overflowed,
                                    std::vector<int> unused_tensors) {
  compute_span_.reset();
  const bool exact = config().train.deterministic;
  Tally tally;
  for (const Tally& batch : batches) tally += Rounded(batch);
  if (overflowed) tally.loss_sum = NAN;
  if (!batches.empty()) client_->NoteFirstBatch(Rounded(batches.front()));
  const auto values = [this]<typename T>(T /*kind*/) {
    return FlatValues(absl::MakeConstSpan(reinterpret_cast<const T*>(gradient_), weights_.size()));
  };
  client_->FinishLease(tally, exact ? values(int64_t{}) : values(float{}), {},
                       std::move(unused_tensors));
}

void ExternalWorker::FinishCheck(const Tally& batch) {
  client_->FinishEvaluation(Rounded(batch), {});
}

void ExternalWorker::FinishEvaluation(const std::map<std::string, double>& results) {
  Scores scores;
  for (const auto& [name, value] : results) scores.means[name] = {value, 1};
  client_->FinishEvaluation({}, std::move(scores));
}

void ExternalWorker::Leave(const absl::Status& reason, Departure departure) {
  compute_span_.reset();
  if (client_) client_->Leave(reason, departure);
  initial_weights_.reset();
}

}  // namespace shoal
