#include "worker/python/external_worker.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/philox.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/protocol/limits.h"
#include "common/tensors/fixed_point.h"
#include "common/tensors/name_pattern.h"

namespace shoal::python {
namespace {

// A position that no sample has in a step, for the seeds of what is no micro-batch.
constexpr int64_t kOutsideSteps = UINT32_MAX;

// JSON has no NaN or infinity, so numbers that may be either come as text.
double NumberIn(const Json& text) {
  double number = 0;
  return absl::SimpleAtod(text.get<std::string>(), &number) ? number : NAN;
}

// Paths need not be UTF-8, so they come in hexadecimal.
std::string PathIn(const Json& text) {
  std::string path;
  return absl::HexStringToBytes(text.get<std::string>(), &path) ? path : "";
}

absl::StatusOr<ParameterList> ParametersIn(const Json& tensors) {
  ParameterList parameters;
  for (size_t index = 0; const Json& tensor : tensors) {
    const std::optional<ExportType> type = ExportTypeNamed(tensor.at("type").get<std::string>());
    if (!type || !parameters.HasRoomFor(tensor.at("shape"))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "tensor ", tensor.at("name").dump(), " has a shape or a type that a job cannot hold"));
    }
    parameters.Add(tensor.at("name"), tensor.at("shape"), tensor.at("decays"));
    parameters.ExportAs(index, *type, tensor.at("aliases"));
    if (tensor.at("buffer")) parameters.SetUpdateRule(index, UpdateRule::kAdd);
    if (tensor.at("frozen")) parameters.Freeze(index);
    ++index;
  }
  if (parameters.total_size() <= kMaxModelParameters) return parameters;
  return absl::InvalidArgumentError(absl::StrCat("the model is too large; the limit is ",
                                                 Counted(kMaxModelParameters, "parameter")));
}

absl::Status Freeze(const Config& config, ParameterList& parameters) {
  ASSIGN_OR_RETURN(const std::vector<size_t> frozen,
                   FindMatches(config.model.freeze, config.Place("model.freeze"), parameters));
  for (const size_t tensor : frozen) parameters.Freeze(tensor);
  const auto trains = [](const Parameter& tensor) {
    return !tensor.frozen && !tensor.is_statistic();
  };
  if (std::ranges::any_of(parameters.tensors(), trains)) return absl::OkStatus();
  return absl::InvalidArgumentError("the model has no parameter to train: all are frozen");
}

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

// Both defaults are part of the job, and so cannot follow the device.
std::optional<std::string> WarningOfSlowDefaults(const Config& config) {
  std::vector<std::string> defaults;
  if (const int64_t size = LeaseGrain(config);
      !config.origins.contains("train.micro_batch_size") && size < config.train.global_batch_size) {
    defaults.push_back(absl::StrCat("train.micro_batch_size is ", size,
                                    " (set it to a worker's share of a step, if that fits)"));
  }
  if (!config.train.precision) {
    defaults.emplace_back(
        "train.precision is fp32 (set it to bf16 and use job.autocast(), or to tf32)");
  }
  if (defaults.empty()) return std::nullopt;
  return absl::StrCat("WARNING: a script's defaults are slow on a GPU: ",
                      absl::StrJoin(defaults, "; "));
}

// Memory that will be pinned is mapped as shared. After a fork, a write could move a private page
// away from the one that the GPU uses.
absl::StatusOr<std::shared_ptr<std::byte>> MapGradient(size_t bytes, bool for_pinning) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_ANONYMOUS | (for_pinning ? MAP_SHARED : MAP_PRIVATE), -1, 0);
  if (start == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot map a gradient of ", bytes, " bytes"));
  }
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(start),
                                    [bytes](std::byte* mapped) { munmap(mapped, bytes); });
}

}  // namespace

Answer ExternalWorker::Join(const Json& request) {
  Labels labels{.name = request.at("name"), .supervised = request.at("supervised")};
  if (const std::string metrics = request.at("metrics"); !metrics.empty()) {
    // The server lasts as long as the process, which may join one job after another.
    static const auto* const served =
        new absl::StatusOr<std::string>(ServeMetricsIfAsked({.flags = {{"metrics", metrics}}}));
    ASSIGN_OR_RETURN(labels.metrics, *served);
  }
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(PathIn(request.at("address")),
                                                              PathIn(request.at("key_file"))));
  worker::Client::Options options{
      .join_timeout = absl::Seconds(request.at("timeout").get<double>()),
      .labels = labels,
      .interrupted = [this] { return interrupted_.load(); }};
  ASSIGN_OR_RETURN(client_, worker::Client::Join(target, std::move(options)));
  if (!client_) return Json();
  const Config& config = client_->config();
  if (!config.model.is_external()) {
    absl::Status other_job = absl::InvalidArgumentError(absl::StrCat(
        "the job's model.type is ", config.model.family().name, ", and shoal.join needs external"));
    // The job is not this script's, so the refusal must not end it.
    LeaveWith(other_job, Departure::kOrdinary);
    return other_job;
  }
  constexpr std::array kDevices = {"auto", "cpu", "cuda"};
  return Json{{"device", kDevices[static_cast<int>(config.cluster.device)]},
              {"precision", NameOf(config.train.precision.value_or(Precision::kFp32))},
              {"deterministic", config.train.deterministic},
              {"global_batch_size", config.train.global_batch_size},
              {"best_metric", config.train.best_metric},
              {"output_dir", absl::BytesToHexString(config.output_dir)},
              {"load_timeout", config.cluster.wait_timeout_s}};
}

Answer ExternalWorker::MakeOffer(const Json& request) {
  ASSIGN_OR_RETURN(parameters_, ParametersIn(request.at("tensors")));
  if (absl::Status status = Freeze(config(), parameters_); !status.ok()) {
    LeaveWith(status, Departure::kBadJobFiles);
    return status;
  }
  const int64_t samples = request.at("samples");
  ASSIGN_OR_RETURN(StepPlan steps, StepPlan::Create(config(), samples));
  loop_.emplace(*client_, std::move(steps));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes an address as an integer.
  auto* start = reinterpret_cast<float*>(request.at("weights").get<uintptr_t>());
  weights_ = absl::MakeSpan(start, parameters_.total_size());
  const bool cuda = request.at("cuda");
  gradient_ = loop_->SharePushMemory(parameters_);
  if (gradient_ == nullptr) {
    ASSIGN_OR_RETURN(private_gradient_, MapGradient(loop_->GradientBytes(parameters_), cuda));
    gradient_ = private_gradient_.get();
  }

  Offer offer{.manifest = {.parameters = parameters_,
                           .train_samples = samples,
                           .eval_samples = request.at("evaluates") ? 1 : 0,
                           .train_fingerprint = request.at("data_fingerprint"),
                           .traits = {.fixed_micro_batch_size = grain(),
                                      .supplies_data = true,
                                      .answers_data_checks = true,
                                      .evaluates_by_callback = true,
                                      .collects_final_weights = true}},
              .device = cuda ? DeviceKind::kCuda : DeviceKind::kCpu,
              .hardware = request.at("hardware"),
              .notes = {Describe(parameters_, samples)},
              .precision = config().train.precision.value_or(Precision::kFp32),
              .kernels = request.at("kernels")};
  if (const auto warning = WarningOfSlowDefaults(config()); warning && cuda) {
    offer.notes.push_back(*warning);
  }
  const auto restore = [this](bool overwritten) {
    return overwritten ? initial_weights_->Restore() : absl::OkStatus();
  };
  // A shard's pages cannot be mapped into weights that the script has pinned or writes to.
  loop_->MakeOffer(std::move(offer), weights_, worker::WeightsAccess::kCopy, restore);
  Json frozen = Json::array();
  for (const Parameter& tensor : parameters_.tensors()) frozen.push_back(tensor.frozen);
  return Json{{"frozen", frozen},
              {"gradient", reinterpret_cast<uintptr_t>(gradient_)},
              {"total_steps", plan().total_steps()}};
}

Answer ExternalWorker::Next(const Json& request) {
  if (!initial_weights_) initial_weights_.emplace(parameters_, weights_);
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop_->Next());
    if (!lease) return End();
    const int64_t step = lease->step;
    if (lease->kind == LeaseKind::kEvaluate) {
      return Assignment("evaluate", *lease, {{"seed", SeedOf(step, kOutsideSteps)}});
    }
    if (lease->kind == LeaseKind::kCheck) {
      return Assignment("check", *lease, {{"batch", BatchAt(step + 1, 0)}});
    }
    lease_ = *lease;
    loop_->PullWeights();
    if (request.value("in_parts", false)) return Json{{"kind", "pulling"}};
    if (loop_->AwaitWeights(std::ssize(weights_))) return BeginTraining(request);
  }
}

Answer ExternalWorker::AwaitWeights(const Json& request) {
  return Json(loop_->AwaitWeights(request.at("end")));
}

Answer ExternalWorker::BeginTraining(const Json& /*request*/) {
  compute_span_.emplace("compute", lease_.step);
  compute_span_->Count("samples", static_cast<double>(lease_.size()));
  return Assignment("train", lease_,
                    {{"staleness", loop_->Staleness()},
                     {"batches", BatchesIn(lease_, lease_.step)},
                     {"likely_next", BatchesIn(lease_, lease_.step + 1)}});
}

Answer ExternalWorker::Release(const Json& request) {
  loop_->Release(Gradient(), request.at("begin"));
  return Json();
}

worker::FlatValues ExternalWorker::Gradient() const {
  if (config().train.deterministic) {
    return absl::MakeConstSpan(reinterpret_cast<int64_t*>(gradient_), weights_.size());
  }
  return absl::MakeConstSpan(reinterpret_cast<float*>(gradient_), weights_.size());
}

Json ExternalWorker::Assignment(std::string_view kind, const Lease& lease, Json fields) const {
  const int64_t batches_in_step = std::max<int64_t>(1, (lease.total + grain() - 1) / grain());
  fields.update(Json{{"kind", kind},
                     {"term", lease.term},
                     {"step", lease.step},
                     {"step_size", lease.total},
                     {"loss_scale", lease.loss_scale},
                     {"fixed_point_unit", 1 / kFixedPointUnitsPerOne},
                     {"fixed_point_limit", FixedPointLimit(batches_in_step)}});
  return fields;
}

Json ExternalWorker::End() {
  LeaveWith(absl::OkStatus());
  const std::optional<Stop>& stop = client_->stop();
  const std::optional<Lease>& collected = loop_->collected();
  if (!collected || !stop || !stop->outcome.ok()) return {{"kind", "stopped"}};
  return Assignment(
      "finished", *collected,
      {{"seed", SeedOf(collected->step + 1, kOutsideSteps)}, {"elected", stop->elected}});
}

uint64_t ExternalWorker::SeedOf(int64_t step, int64_t position) const {
  const PhiloxBlock block =
      Philox(KeyFor(config().seed, RandomPurpose::kExternalSeeds),
             {static_cast<uint32_t>(step), static_cast<uint32_t>(position), 0, 0});
  return (uint64_t{block[1]} << 32 | block[0]) >> 1;  // A seed must fit a signed integer too.
}

Json ExternalWorker::BatchAt(int64_t step, int64_t position) const {
  const int64_t end = std::min(position + grain(), plan().StepSize(step));
  return {{"step", step},
          {"epoch", plan().Epoch(step)},
          {"position", position},
          {"seed", SeedOf(step, position)},
          {"indices", plan().Samples(step, position, end)}};
}

Json ExternalWorker::BatchesIn(const Lease& lease, int64_t step) const {
  Json batches = Json::array();
  for (int64_t begin = lease.begin; begin < loop_->EndIn(step); begin += grain()) {
    batches.push_back(BatchAt(step, begin));
  }
  return batches;
}

Answer ExternalWorker::Neighbour(const Json& request) {
  const int64_t step = request.at("step");
  if (request.at("position").get<int64_t>() > 0) return BatchAt(step, 0);
  if (grain() < plan().StepSize(step)) return BatchAt(step, grain());
  return BatchAt(std::max<int64_t>(1, step - 1), 0);
}

Tally ExternalWorker::TallyIn(const Json& batch) const {
  const double loss = NumberIn(batch.at("loss"));
  return {config().train.deterministic ? RoundForExactSums(loss) : loss, batch.at("count")};
}

Answer ExternalWorker::FinishTraining(const Json& request) {
  compute_span_.reset();
  const Json& batches = request.at("batches");
  LeaseResult result{.unused_tensors = request.at("unused"),
                     .first_batch = TallyIn(batches.at(0)),
                     .ends_job = request.at("ends_job")};
  for (const Json& batch : batches) result.tally += TallyIn(batch);
  if (request.at("overflowed")) result.tally.loss_sum = NAN;
  loop_->Finish(std::move(result), Gradient());
  return Json();
}

Answer ExternalWorker::FinishCheck(const Json& request) {
  loop_->Finish({.tally = TallyIn(request.at("batch"))});
  return Json();
}

Answer ExternalWorker::FinishEvaluation(const Json& request) {
  LeaseResult result{.ends_job = request.at("ends_job")};
  for (const auto& [name, value] : request.at("results").items()) {
    result.scores.means[name] = {NumberIn(value), 1};
  }
  loop_->Finish(std::move(result));
  return Json();
}

Answer ExternalWorker::Leave(const Json& request) {
  const std::string reason = request.at("reason");
  const std::string departure = request.at("departure");
  if (departure == "refused") {
    LeaveWith(absl::InvalidArgumentError(reason), Departure::kRefusedScript);
  } else if (departure == "left_loop") {
    LeaveWith(absl::OkStatus(), Departure::kLeftLoop);
  } else {
    LeaveWith(reason.empty() ? absl::OkStatus() : absl::UnknownError(reason));
  }
  return Json();
}

void ExternalWorker::LeaveWith(const absl::Status& reason, Departure departure) {
  compute_span_.reset();
  if (client_) client_->Leave(reason, departure);
  initial_weights_.reset();
}

}  // namespace shoal::python
