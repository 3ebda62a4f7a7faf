#include "worker/built_in_worker.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/address.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/step_plan.h"
#include "worker/engine/engine.h"
#include "worker/engine/micro_batches.h"
#include "worker/engine/unused_rows.h"
#include "worker/tasks/holdout/training_record.h"
#include "worker/tasks/task_table.h"

namespace shoal {
namespace {

// Of the predictions in one lease's result.
constexpr int64_t kResultBytes = 4 << 20;

class StepLoop : private Exchange {
 public:
  StepLoop(Client& client, int cpu_threads)
      : client_(client), config_(client.config()), cpu_threads_(cpu_threads) {}

  absl::Status Run(DeviceRequest request) {
    if (config_.model.is_external()) {
      return absl::InvalidArgumentError(
          "the job's model.type is external; add the command that has the model, as in "
          "`-- python train.py`");
    }
    if (request.kind == DeviceKind::kAuto) request.kind = config_.cluster.device;
    ASSIGN_OR_RETURN(const DeviceChoice choice, ChooseDevice(request));
    ASSIGN_OR_RETURN(const Precision precision, ChoosePrecision(config_, choice));
    ASSIGN_OR_RETURN(std::string kernels, DescribeKernels(config_, choice));
    RETURN_IF_ERROR(BlameJob(Load()));
    ASSIGN_OR_RETURN(devices_,
                     OpenDevices(choice, precision, cpu_threads_, DeterministicMicroBatches()));
    SharePushMemory();
    unused_rows_.emplace(*task_.model);
    ASSIGN_OR_RETURN(engine_, Engine::Create(*task_.model, *devices_, EngineOptions()));
    Offer offer = MakeOffer(choice);
    offer.precision = precision;
    offer.kernels = std::move(kernels);
    for (const std::string& note : offer.notes) Log(note);
    client_.MakeOffer(
        std::move(offer), engine_->weights(),
        devices_->ComputesInHostMemory() ? WeightsAccess::kInPlace : WeightsAccess::kCopy);
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<Lease> lease, client_.NextLease());
      if (!lease) return absl::OkStatus();
      RETURN_IF_ERROR(Compute(*lease));
    }
  }

  bool blames_job() const { return blames_job_; }

 private:
  bool AwaitWeights(int64_t end) override { return client_.AwaitWeights(end); }
  void Release(int64_t begin) override { client_.Release(engine_->gradient(), begin); }
  absl::Span<const FlatRange> unused() const override { return unused_; }

  void SharePushMemory() {
    if (!task_.train) return;
    const bool fixed_point = config_.train.deterministic;
    const size_t bytes =
        task_.model->parameters().total_size() * (fixed_point ? sizeof(int64_t) : sizeof(float));
    if (std::byte* memory = client_.SharePushMemory(bytes)) {
      devices_->OfferPushMemory(memory, fixed_point);
    }
  }

  absl::Status BlameJob(absl::Status status) {
    blames_job_ = !status.ok();
    if (status.ok() || client_.access().machine == MachineName()) return status;
    return {
        status.code(),
        absl::StrCat(
            status.message(), " (on ", MachineName(),
            "; the data and any local model must be on a file system that every worker shares)")};
  }

  absl::Status Load() {
    ASSIGN_OR_RETURN(task_, LoadTask(config_));
    ASSIGN_OR_RETURN(plan_, StepPlan::Create(config_, task_.train ? task_.train->size() : 0));
    if (!config_.data.next_sentence || !task_.eval) return absl::OkStatus();
    for (int32_t sample = 0; sample < task_.eval->size(); ++sample) {
      eval_targets_ += task_.eval->Targets(sample, 0);
    }
    return absl::OkStatus();
  }

  Engine::Options EngineOptions() const {
    return {
        .seed = static_cast<uint64_t>(config_.seed),
        .micro_batch_size = config_.train.micro_batch_size,
        .deterministic = config_.train.deterministic,
        .recompute = config_.train.recompute_activations,
        .frozen_weights_stay = true,
        .max_tokens = config_.model.reads_images() ? 1 : static_cast<int>(config_.data.max_length),
        .label_smoothing = static_cast<float>(config_.train.label_smoothing)};
  }

  int64_t eval_rows() const { return task_.scorer ? task_.scorer->rows() : 0; }

  // In the largest round: the first step, or a lease of a job that has none.
  std::optional<int64_t> DeterministicMicroBatches() const {
    if (!config_.train.deterministic) return std::nullopt;
    const int64_t samples =
        task_.train ? plan_->StepSize(1) : std::min(task_.eval->size(), kMaxEvalLeaseRows);
    return CountFixedMicroBatches(samples, *config_.train.micro_batch_size);
  }

  std::string DescribeHardware(DeviceKind kind) const {
    std::string text = devices_->device(0).Description();
    const int count = devices_->size();
    if (kind == DeviceKind::kCpu && count > 1) return absl::StrCat(count, " x (", text, ")");
    for (int i = 1; i < count; ++i) {
      absl::StrAppend(&text, " + ", devices_->device(i).Description());
    }
    return text;
  }

  Manifest MakeManifest() {
    Manifest manifest{.parameters = task_.model->parameters(),
                      .eval_samples = eval_rows(),
                      .revision = task_.revision,
                      .export_files = std::move(task_.export_files)};
    manifest.traits = {
        .fixed_micro_batch_size = config_.fixes_micro_batches() ? config_.lease_grain() : 0,
        .fingerprint_ignores_split = config_.task == TaskKind::kPretraining,
        .meaning_fields = {{"config.json", "id2label"}, {kTrainingRecordFile, ""}}};
    if (task_.train) {
      manifest.train_samples = task_.train->size();
      manifest.train_fingerprint = task_.train->Fingerprint();
    }
    if (task_.eval) {
      manifest.eval_fingerprint = task_.eval->Fingerprint() + 3 * task_.scorer->Fingerprint();
    }
    if (config_.purpose == Purpose::kPredict) {
      manifest.eval_lease_rows = std::clamp<int64_t>(
          kResultBytes / (task_.scorer->PredictionBytes() + 1), 1, kMaxEvalLeaseRows);
    }
    return manifest;
  }

  Offer MakeOffer(const DeviceChoice& choice) {
    Offer offer{MakeManifest(), choice.kind};
    offer.hardware = DescribeHardware(choice.kind);
    offer.notes = std::move(task_.notes);
    offer.notes.push_back(absl::StrCat("Device: ", choice.kind == DeviceKind::kCpu ? "cpu" : "cuda",
                                       ", because ", choice.reason));
    return offer;
  }

  absl::Status Compute(const Lease& lease) {
    if (lease.kind == LeaseKind::kInitialize) {
      RETURN_IF_ERROR(task_.load_initial_weights(engine_->weights()));
      client_.FinishLease({}, absl::Span<const float>(engine_->weights()));
      return absl::OkStatus();
    }
    const bool trains = lease.kind == LeaseKind::kTrain;
    if (lease.total != (trains ? plan_->StepSize(lease.step) : eval_rows())) {
      return absl::InternalError("the coordinator gave a lease that does not fit the data");
    }
    const int64_t grain = config_.lease_grain();
    if (lease.begin % grain != 0 || (lease.end % grain != 0 && lease.end != lease.total)) {
      return absl::InternalError("the coordinator gave a lease that cuts through a micro-batch");
    }
    return trains ? Train(lease) : Evaluate(lease);
  }

  absl::Status Evaluate(const Lease& lease) {
    client_.PullWeights({});
    if (!client_.AwaitWeights(std::ssize(engine_->weights()))) return EndLostLease();
    const Scorer& scorer = *task_.scorer;
    std::vector<int32_t> samples(scorer.FirstSample(lease.end) - scorer.FirstSample(lease.begin));
    std::iota(samples.begin(), samples.end(), scorer.FirstSample(lease.begin));
    task_.eval->ReadAhead({{samples}}, cpu_threads_);
    // No micro-batch may span a row at which another lease could have begun.
    const int64_t grain = config_.fixes_micro_batches() ? config_.lease_grain() : lease.size();
    std::vector<int64_t> runs;
    for (int64_t row = lease.begin; row < lease.end; row += grain) {
      runs.push_back(scorer.FirstSample(std::min(row + grain, lease.end)) -
                     scorer.FirstSample(row));
    }
    ASSIGN_OR_RETURN(const Tally tally, engine_->Evaluate(*task_.eval, samples, runs,
                                                          {task_.eval->size(), eval_targets_}));
    const Outputs& outputs = engine_->outputs();
    client_.FinishEvaluation(
        tally, config_.purpose == Purpose::kPredict
                   ? Scores{.predictions = scorer.Predict(lease.begin, lease.end, outputs)}
                   : scorer.Score(lease.begin, lease.end, outputs));
    return absl::OkStatus();
  }

  // Only next-sentence prediction needs them, to weigh its loss against that of the masks.
  int64_t TargetsOfStep(const Lease& lease) const {
    if (!config_.data.next_sentence) return 0;
    int64_t targets = 0;
    for (const int32_t sample : plan_->Samples(lease.step, 0, lease.total)) {
      targets += task_.train->Targets(sample, plan_->Epoch(lease.step));
    }
    return targets;
  }

  // The samples in the lease's place in a later step; none if that has no such place.
  std::vector<int32_t> SamplesAt(const Lease& lease, int64_t step) const {
    const int64_t end =
        step > plan_->total_steps() ? 0 : std::min(lease.end, plan_->StepSize(step));
    return lease.begin < end ? plan_->Samples(step, lease.begin, end) : std::vector<int32_t>();
  }

  // See LeaseResult::coming_lengths.
  std::vector<uint16_t> ComingLengths(const Lease& lease) const {
    const int64_t step = lease.step + config_.cluster.staleness_bound() + 1;
    std::vector<uint16_t> lengths;
    if (config_.model.reads_images()) return lengths;
    for (const int32_t sample : SamplesAt(lease, step)) {
      lengths.push_back(static_cast<uint16_t>(task_.train->Tokens(sample, plan_->Epoch(step))));
    }
    return lengths;
  }

  absl::Status Train(const Lease& lease) {
    std::optional<TraceSpan> span(std::in_place, "compute", lease.step);
    // All this is done while the servers apply the step before.
    std::optional<TraceSpan> preparing(std::in_place, "data", lease.step);
    const int64_t epoch = plan_->Epoch(lease.step);
    const std::vector<int32_t> samples = plan_->Samples(lease.step, lease.begin, lease.end);
    if (config_.model.reads_images()) {
      // The next lease is likeliest to have this one's place.
      const std::vector<int32_t> next = SamplesAt(lease, lease.step + 1);
      task_.train->ReadAhead({{samples, epoch}, {next, plan_->Epoch(lease.step + 1)}},
                             cpu_threads_);
    }
    unused_ = unused_rows_->Find(*task_.train, samples, epoch);
    std::vector<FlatRange> unused(unused_.size());
    std::ranges::transform(unused_, unused.begin(),
                           [](FlatRange range) { return FlatRange{range.begin, range.end}; });
    client_.PullWeights(std::move(unused));
    const Whole whole{lease.total, TargetsOfStep(lease), static_cast<float>(lease.loss_scale)};
    std::vector<uint16_t> coming_lengths = ComingLengths(lease);
    preparing.reset();

    if (!client_.AwaitWeights(1)) return EndLostLease();
    ASSIGN_OR_RETURN(const Tally tally,
                     engine_->Train(*task_.train, samples, lease.step, epoch, whole, this));
    span->Count("samples", static_cast<double>(lease.size()));
    span->Count("tokens", engine_->tokens());
    span->Count("flops", engine_->flops());
    span.reset();
    client_.FinishLease(tally,
                        config_.train.deterministic ? FlatValues(engine_->fixed_point_gradient())
                                                    : FlatValues(engine_->gradient()),
                        std::move(coming_lengths));
    return absl::OkStatus();
  }

  absl::Status EndLostLease() {
    client_.EndLostLease();
    return absl::OkStatus();
  }

  Client& client_;
  const Config& config_;
  int cpu_threads_;
  bool blames_job_ = false;
  Task task_;
  std::optional<StepPlan> plan_;
  int64_t eval_targets_ = 0;  // As TargetsOfStep.
  std::unique_ptr<DeviceGroup> devices_;
  std::unique_ptr<Engine> engine_;
  std::optional<UnusedRows> unused_rows_;
  absl::Span<const FlatRange> unused_;  // Of the lease at hand.
};

}  // namespace

absl::Status RunWorker(Client& client, DeviceRequest request, int cpu_threads) {
  StepLoop loop(client, cpu_threads);
  absl::Status outcome;
  try {
    outcome = loop.Run(std::move(request));
  } catch (const std::bad_alloc&) {
    outcome = absl::ResourceExhaustedError("out of memory");
  }
  // The client leaves while the buffers that it was lent still exist.
  client.Leave(outcome, loop.blames_job() ? Departure::kBadJobFiles : Departure::kOrdinary);
  return outcome;
}

}  // namespace shoal
