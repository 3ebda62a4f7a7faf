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

namespace shoal::python {
namespace {

// A position that no sample has in a step, for the seeds of what is no micro-batch.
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
  ASSIGN_OR_RETURN(client_, worker::Client::Join(
                                parsed, {.join_timeout = target.timeout,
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
  ASSIGN_OR_RETURN(const std::vector<size_t> frozen,
                   FindMatches(config().model.freeze, config().Place("model.freeze"), parameters));
  for (const size_t tensor : frozen) parameters.Freeze(tensor);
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
  ASSIGN_OR_RETURN(StepPlan steps, StepPlan::Create(config(), model.samples));
  loop_.emplace(*client_, std::move(steps));
  parameters_ = model.parameters;
  weights_ = weights;

  gradient_ = loop_->SharePushMemory(parameters_);
  if (gradient_ == nullptr) {
    private_gradient_ =
        std::make_unique_for_overwrite<std::byte[]>(loop_->GradientBytes(parameters_));
    gradient_ = private_gradient_.get();
  }
  Offer offer{.manifest = {.parameters = std::move(model.parameters),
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
              .kernels = std::move(model.kernels)};
  loop_->MakeOffer(std::move(offer), weights, worker::WeightsAccess::kCopy,
                   [this](bool overwritten) {
                     return overwritten ? initial_weights_->Restore() : absl::OkStatus();
                   });
  return absl::OkStatus();
}

absl::StatusOr<ExternalWorker::Assignment> ExternalWorker::Next() {
  if (!initial_weights_) initial_weights_.emplace(parameters_, weights_);
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop_->Next());
    if (!lease) return End();
    const int64_t step = lease->step;
    if (lease->kind == LeaseKind::kEvaluate) {
      return Assignment{Assignment::Kind::kEvaluate, *lease, SeedOf(step, kOutsideSteps)};
    }
    if (lease->kind == LeaseKind::kCheck) {
      return Assignment{
          .kind = Assignment::Kind::kCheck, .lease = *lease, .batches = {BatchAt(step + 1, 0)}};
    }
    loop_->PullWeights();
    if (!loop_->AwaitWeights(std::ssize(weights_))) continue;
    compute_span_.emplace("compute", step);
    compute_span_->Count("samples", static_cast<double>(lease->size()));
    return Assignment{.kind = Assignment::Kind::kTrain,
                      .lease = *lease,
                      .staleness = loop_->Staleness(),
                      .batches = BatchesIn(*lease, step),
                      .likely_next = BatchesIn(*lease, step + 1)};
  }
}

ExternalWorker::Assignment ExternalWorker::End() {
  Leave(absl::OkStatus());
  const std::optional<Stop>& stop = client_->stop();
  const std::optional<Lease>& collected = loop_->collected();
  if (!collected || !stop || !stop->outcome.ok()) return {};
  return {.kind = Assignment::Kind::kFinished,
          .lease = *collected,
          .seed = SeedOf(collected->step + 1, kOutsideSteps),
          .elected = stop->elected};
}

uint64_t ExternalWorker::SeedOf(int64_t step, int64_t position) const {
  const PhiloxBlock block =
      Philox(KeyFor(config().seed, RandomPurpose::kExternalSeeds),
             {static_cast<uint32_t>(step), static_cast<uint32_t>(position), 0, 0});
  return (uint64_t{block[1]} << 32 | block[0]) >> 1;  // A seed must fit a signed integer too.
}

ExternalWorker::MicroBatch ExternalWorker::BatchAt(int64_t step, int64_t position) const {
  const int64_t end = std::min(position + config().lease_grain(), plan().StepSize(step));
  return {step, plan().Epoch(step), position, SeedOf(step, position),
          plan().Samples(step, position, end)};
}

ExternalWorker::MicroBatch ExternalWorker::Neighbour(int64_t step, int64_t position) const {
  const int64_t size = config().lease_grain();
  if (position > 0) return BatchAt(step, 0);
  if (size < plan().StepSize(step)) return BatchAt(step, size);
  return BatchAt(std::max<int64_t>(1, step - 1), 0);
}

std::vector<ExternalWorker::MicroBatch> ExternalWorker::BatchesIn(const Lease& lease,
                                                                  int64_t step) const {
  std::vector<MicroBatch> batches;
  for (int64_t begin = lease.begin; begin < loop_->EndIn(step); begin += config().lease_grain()) {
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
  worker::LeaseLoop::TrainingResult result{.unused_tensors = std::move(unused_tensors)};
  for (const Tally& batch : batches) result.tally += Rounded(batch);
  if (overflowed) result.tally.loss_sum = NAN;
  if (!batches.empty()) result.first_batch = Rounded(batches.front());
  if (config().train.deterministic) {
    result.gradient = absl::MakeConstSpan(reinterpret_cast<int64_t*>(gradient_), weights_.size());
  } else {
    result.gradient = absl::MakeConstSpan(reinterpret_cast<float*>(gradient_), weights_.size());
  }
  loop_->FinishTraining(std::move(result));
}

void ExternalWorker::FinishCheck(const Tally& batch) { loop_->FinishEvaluation(Rounded(batch)); }

void ExternalWorker::FinishEvaluation(const std::map<std::string, double>& results) {
  Scores scores;
  for (const auto& [name, value] : results) scores.means[name] = {value, 1};
  loop_->FinishEvaluation({}, std::move(scores));
}

void ExternalWorker::Leave(const absl::Status& reason, Departure departure) {
  compute_span_.reset();
  if (client_) client_->Leave(reason, departure);
  initial_weights_.reset();
}

}  // namespace shoal::python
