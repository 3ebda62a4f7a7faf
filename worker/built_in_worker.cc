#include "worker/built_in_worker.h"

#include <algorithm>
#include <functional>
#include <limits>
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
#include "common/config/policy.h"
#include "common/protocol/step_plan.h"
#include "ps/shard/copy_plan.h"
#include "ps/shard/state_pool.h"
#include "worker/backend/conformance/store_comparison.h"
#include "worker/backend/plugin/shard_host.h"
#include "worker/client/lease_loop.h"
#include "worker/client/unused_rows.h"
#include "worker/engine/class_weights.h"
#include "worker/engine/engine.h"
#include "worker/engine/micro_batches.h"
#include "worker/hosting/hosted_shard.h"
#include "worker/hosting/shard_choice.h"
#include "worker/tasks/holdout/training_record.h"
#include "worker/tasks/load_task.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"

namespace shoal::worker {
namespace {

// The most bytes of predictions in one lease's result.
constexpr int64_t kResultBytes = 4 << 20;
// How many samples are read at a time to find the rows that they use.
constexpr size_t kSamplesAtOnce = 64;

// Computes a LeaseLoop's leases with a built-in model and its task's data.
class BuiltInWorker : private Flow {
 public:
  BuiltInWorker(Client& client, int cpu_threads)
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
                     OpenDevices(choice, precision, cpu_threads_, DeterministicMicroBatches(),
                                 config_.model.family().input));
    SharePushMemory();
    const WeightsAccess access = ShareWeights();
    ASSIGN_OR_RETURN(engine_, Engine::Create(*task_.model, *devices_, EngineOptions()));
    task_.notes.push_back(absl::StrCat("Device: ", choice.kind == DeviceKind::kCpu ? "cpu" : "cuda",
                                       ", because ", choice.reason));
    const absl::StatusOr<ShardChoice> shards = HostShard(choice, precision);
    blames_job_ = !shards.ok();
    RETURN_IF_ERROR(shards.status());
    if (choice.kind != DeviceKind::kCpu) task_.notes.push_back(shards->Note());
    for (const std::string& note : task_.notes) Log(note);
    Offer offer{MakeManifest(), choice.kind, DescribeHardware(choice.kind),
                task_.notes,    precision,   std::move(kernels)};
    loop_->MakeOffer(std::move(offer), engine_->weights(), access, [this](bool /*overwritten*/) {
      return task_.load_initial_weights(engine_->weights());
    });
    while (true) {
      for (const std::string& notice : devices_->TakeNotices()) Log(notice);
      ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop_->Next());
      if (!lease) return absl::OkStatus();
      if (lease->kind == LeaseKind::kCheck) {
        return absl::InternalError("the coordinator asked a built-in model for a check");
      }
      const absl::Status status =
          lease->kind == LeaseKind::kTrain ? Train(*lease) : Evaluate(*lease);
      // A GPU that hangs would not give up the shard's state either.
      if (absl::IsDeadlineExceeded(status)) shard_.Abandon();
      RETURN_IF_ERROR(status);
    }
  }

  bool blames_job() const { return blames_job_; }

 private:
  void AwaitWeights(FlatRange range) override { loop_->AwaitWeights(range.end); }
  void Release(int64_t begin) override { loop_->Release(engine_->gradient(), begin); }

  void SharePushMemory() {
    if (!task_.train) return;
    if (std::byte* memory = loop_->SharePushMemory(task_.model->parameters())) {
      devices_->OfferPushMemory(memory, /*fixed_point=*/config_.train.deterministic);
    }
  }

  WeightsAccess ShareWeights() {
    if (devices_->ComputesInHostMemory()) return WeightsAccess::kInPlace;
    return devices_->OfferBorrowedWeights(std::bind_front(&BuiltInWorker::FindBorrowed, this))
               ? WeightsAccess::kBorrow
               : WeightsAccess::kCopy;
  }

  std::vector<BorrowedWeights> FindBorrowed(FlatRange range) {
    std::vector<BorrowedWeights> found;
    for (const auto& [offset, values] : loop_->Borrowed(range)) {
      found.push_back({offset, values.As<float>(), ps::StatePool::PageGeneration(values),
                       std::make_shared<Payload>(values)});
    }
    return found;
  }

  // Starts a shard on the devices, if the job and the devices allow one.
  absl::StatusOr<ShardChoice> HostShard(const DeviceChoice& choice, Precision precision) {
    ShardHost* const host = devices_->shard_host();
    const ps::StoreFactory make_store = std::bind_front(&ShardHost::MakeStore, host);
    ASSIGN_OR_RETURN(
        ShardChoice shards,
        ChooseShards(config_,
                     {.why_no_gpu = host == nullptr ? choice.reason : "",
                      .precision = precision,
                      .on_coordinators_machine = client_.access().machine == MachineName(),
                      .supervised = client_.labels().supervised,
                      .measure_room = [&] { return MeasureRoom(*host); },
                      .compare_stores = [&] { return conformance::CompareStores(make_store); },
                      .join = [&] { return shard_.Join(make_store); }}));
    if (shards.on_gpu) {
      host->SetAside(shards.store_bytes);
      engine_->UpdateWorkspaceBudget();
    }
    return shards;
  }

  absl::StatusOr<GpuRoom> MeasureRoom(ShardHost& host) const {
    const Model& model = *task_.model;
    GpuRoom room;
    ASSIGN_OR_RETURN(room.free, host.FreeBytes());
    // No shard has more chunks than the first.
    const ChunkLayout layout(model.parameters());
    for (int copy = 0; copy < config_.cluster.replicas; ++copy) {
      const ps::CopyPlan plan =
          ps::PlanCopy(config_, layout, /*shard=*/0, static_cast<int>(config_.cluster.servers),
                       /*backup=*/copy > 0);
      room.stores += host.StoreBytes(plan.spec, plan.open_steps);
    }
    // A micro-batch whose size the job leaves open can shrink to one sample.
    const Engine::Options options = EngineOptions();
    const auto samples = static_cast<int>(
        std::min({options.micro_batch_size.value_or(1), config_.train.global_batch_size,
                  int64_t{std::numeric_limits<int>::max() / options.max_tokens}}));
    const int tokens = samples * options.max_tokens;
    const Storage storage{devices_->dtype(), options.recompute};
    room.workspace = model.WorkspaceBytes(samples, tokens, storage) +
                     model.WidenedBytes(samples, tokens, storage);
    return room;
  }

  // Hands the weights of a lease on devices to the group, which needs them for its next passes.
  void UseDeviceWeights() {
    if (!loop_->on_devices()) return;
    devices_->shard_host()->UseWeights(loop_->TakeDeviceWeights().value());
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
    Config job = config_;
    job.loading_threads = cpu_threads_;
    ASSIGN_OR_RETURN(task_, LoadTask(job));
    ASSIGN_OR_RETURN(StepPlan plan, StepPlan::Create(config_, task_.train ? task_.train->size() : 0,
                                                     StepPlan::kMaxDatasetSamples));
    loop_.emplace(client_, std::move(plan));
    if (const std::optional<LookupTable> table = task_.model->lookup_table()) {
      unused_rows_.emplace(table->range, table->row_size);
    }
    if (!pretraining::PredictsNextSentence(config_) || !task_.eval) return absl::OkStatus();
    for (int32_t sample = 0; sample < task_.eval->size(); ++sample) {
      eval_targets_ += task_.eval->Targets(sample, 0);
    }
    return absl::OkStatus();
  }

  Engine::Options EngineOptions() const {
    return {.seed = static_cast<uint64_t>(config_.seed),
            .micro_batch_size = config_.train.micro_batch_size,
            .fixes_micro_batches = FixesMicroBatches(config_),
            .deterministic = config_.train.deterministic,
            .recompute = config_.train.recompute_activations,
            .frozen_weights_stay = true,
            .max_tokens = reads_images() ? 1 : static_cast<int>(config_.data.max_length),
            .label_smoothing = static_cast<float>(config_.train.label_smoothing),
            .class_weights = task_.class_weights};
  }

  const StepPlan& plan() const { return loop_->plan(); }
  bool reads_images() const { return config_.model.family().input == Modality::kImages; }

  // Counts the micro-batches of the first step, or of the largest lease if the job has no steps.
  std::optional<int64_t> DeterministicMicroBatches() const {
    if (!config_.train.deterministic) return std::nullopt;
    const int64_t samples =
        task_.train ? plan().StepSize(1) : std::min(task_.eval->size(), kMaxEvalLeaseRows);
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
                      .eval_samples = task_.scorer ? task_.scorer->rows() : 0,
                      .revision = task_.revision,
                      .export_files = std::move(task_.export_files)};
    manifest.traits = {
        .fixed_micro_batch_size = FixesMicroBatches(config_) ? LeaseGrain(config_) : 0,
        .fingerprint_ignores_split = config_.task->reads_corpus,
        .meaning_fields = {{"config.json", "id2label"}, {holdout::kTrainingRecordFile, ""}}};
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

  absl::Status Evaluate(const Lease& lease) {
    const Scorer& scorer = *task_.scorer;
    std::vector<int32_t> samples(scorer.FirstSample(lease.end) - scorer.FirstSample(lease.begin));
    std::iota(samples.begin(), samples.end(), scorer.FirstSample(lease.begin));
    task_.eval->ReadAhead({{samples}}, cpu_threads_);
    // No micro-batch may span a row at which another lease could have begun.
    const int64_t grain = FixesMicroBatches(config_) ? LeaseGrain(config_) : lease.size();
    std::vector<int64_t> runs;
    for (int64_t row = lease.begin; row < lease.end; row += grain) {
      runs.push_back(scorer.FirstSample(std::min(row + grain, lease.end)) -
                     scorer.FirstSample(row));
    }
    if (!samples.empty()) UseDeviceWeights();
    ASSIGN_OR_RETURN(const Tally tally, engine_->Evaluate(*task_.eval, samples, runs,
                                                          {task_.eval->size(), eval_targets_}));
    const Outputs& outputs = engine_->outputs();
    Scores scores = config_.purpose == Purpose::kPredict
                        ? Scores{.predictions = scorer.Predict(lease.begin, lease.end, outputs)}
                        : scorer.Score(lease.begin, lease.end, outputs);
    loop_->Finish({.tally = tally, .scores = std::move(scores)});
    return absl::OkStatus();
  }

  // Counts a step's targets, by which next-sentence prediction weighs its loss against the masks'.
  int64_t TargetsOfStep(const Lease& lease) const {
    if (!pretraining::PredictsNextSentence(config_)) return 0;
    int64_t targets = 0;
    for (const int64_t sample : plan().Samples(lease.step, 0, lease.total)) {
      targets += task_.train->Targets(static_cast<int32_t>(sample), plan().Epoch(lease.step));
    }
    return targets;
  }

  // Counts the targets of each class in the whole step, if the job has class weights.
  absl::StatusOr<std::vector<int64_t>> ClassCountsOfStep(const Lease& lease) {
    std::vector<int64_t> counts(task_.class_weights.size());
    if (counts.empty()) return counts;
    const std::vector<int64_t> planned = plan().Samples(lease.step, 0, lease.total);
    const std::vector<int32_t> samples(planned.begin(), planned.end());
    RETURN_IF_ERROR(CountClasses(*task_.train, samples, batch_, absl::MakeSpan(counts)));
    return counts;
  }

  std::vector<FlatRange> FindUnusedRows(absl::Span<const int32_t> samples, int64_t epoch) {
    if (!unused_rows_ || loop_->on_devices()) return {};
    for (size_t first = 0; first < samples.size(); first += kSamplesAtOnce) {
      task_.train->Fill(samples.subspan(first, kSamplesAtOnce), epoch, batch_);
      unused_rows_->MarkUsed(batch_.token_ids);
    }
    return unused_rows_->Take();
  }

  absl::Status Train(const Lease& lease) {
    std::optional<TraceSpan> span(std::in_place, "compute", lease.step);
    // The data is prepared while the servers apply the previous step.
    std::optional<TraceSpan> preparing(std::in_place, "data", lease.step);
    const Dataset& data = *task_.train;
    const int64_t epoch = plan().Epoch(lease.step);
    const std::vector<int32_t> samples = loop_->SamplesIn(lease.step);
    const std::vector<FlatRange> unused = FindUnusedRows(samples, epoch);
    loop_->PullWeights(unused);
    LeaseResult result;
    if (reads_images()) {
      // The next lease is likeliest to have this one's positions.
      const std::vector<int32_t> next = loop_->SamplesIn(lease.step + 1);
      data.ReadAhead({{samples, epoch}, {next, plan().Epoch(lease.step + 1)}}, cpu_threads_);
    } else {
      result.coming_lengths = loop_->ComingLengths(std::bind_front(&Dataset::Tokens, &data));
    }
    ASSIGN_OR_RETURN(const std::vector<int64_t> class_counts, ClassCountsOfStep(lease));
    const RoundTotals totals{lease.total, TargetsOfStep(lease),
                             static_cast<float>(lease.loss_scale), class_counts};
    preparing.reset();

    if (!loop_->AwaitWeights(1)) return absl::OkStatus();
    UseDeviceWeights();
    const Engine::Transfers transfers{this, unused, [this] { return loop_->lost(); }};
    ASSIGN_OR_RETURN(result.tally,
                     engine_->Train(data, samples, lease.step, epoch, totals, transfers));
    span->Count("samples", static_cast<double>(lease.size()));
    span->Count("tokens", engine_->tokens());
    span->Count("flops", engine_->flops());
    span.reset();
    if (loop_->on_devices()) {
      loop_->Finish(std::move(result), devices_->shard_host()->LendGradient());
    } else if (config_.train.deterministic) {
      loop_->Finish(std::move(result), engine_->fixed_point_gradient());
    } else {
      loop_->Finish(std::move(result), engine_->gradient());
    }
    return absl::OkStatus();
  }

  Client& client_;
  const Config& config_;
  int cpu_threads_;
  bool blames_job_ = false;
  Task task_;
  std::optional<LeaseLoop> loop_;
  int64_t eval_targets_ = 0;  // The evaluation data's count, as of TargetsOfStep.
  std::unique_ptr<DeviceGroup> devices_;
  std::unique_ptr<Engine> engine_;
  std::optional<UnusedRows> unused_rows_;  // Unset if the model has no lookup table.
  Batch batch_;                            // Lends its memory to what reads samples ahead.
  HostedShard shard_{client_};             // Declared last, so that the devices outlive its thread.
};

}  // namespace

absl::Status RunBuiltInWorker(Client& client, DeviceRequest request, int cpu_threads) {
  BuiltInWorker worker(client, cpu_threads);
  absl::Status outcome;
  try {
    outcome = worker.Run(std::move(request));
  } catch (const std::bad_alloc&) {
    outcome = absl::ResourceExhaustedError("out of memory");
  }
  // The client leaves while the weights and the gradient still exist.
  client.Leave(outcome, worker.blames_job() ? Departure::kBadJobFiles : Departure::kOrdinary);
  return outcome;
}

}  // namespace shoal::worker
