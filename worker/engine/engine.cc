#include "worker/engine/engine.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "absl/log/check.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "common/base/monitor/trace.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/tensors/fixed_point.h"

namespace shoal {
namespace {

FlatRange TrainedRange(const ParameterList& parameters) {
  FlatRange range;
  for (const Parameter& tensor : parameters.tensors()) {
    if (tensor.frozen) continue;
    if (range.size() == 0) range.begin = tensor.offset;
    range.end = tensor.offset + tensor.size;
  }
  return range;
}

// The flow of a pass that may release nothing, because its device will add to the gradient again.
class NoReleaseFlow final : public Flow {
 public:
  explicit NoReleaseFlow(Flow* flow) : flow_(flow) {}

  void AwaitWeights(FlatRange range) override { flow_->AwaitWeights(range); }
  void Release(int64_t /*begin*/) override {}

 private:
  Flow* flow_;
};

// Empties the arrays and keeps their capacity.
void Clear(Outputs& outputs) {
  outputs.losses.clear();
  outputs.second_losses.clear();
  outputs.logits.clear();
  outputs.choices.clear();
}

template <typename T>
void Append(const std::vector<T>& part, std::vector<T>& all) {
  all.insert(all.end(), part.begin(), part.end());
}

}  // namespace

const Engine::Transfers& Engine::NoTransfers() {
  static const auto* const none = new Transfers{new IdleFlow, {}, [] { return false; }};
  return *none;
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(const Model& model, DeviceGroup& devices,
                                                       const Options& options) {
  if (options.micro_batch_size.value_or(1) < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("train.micro_batch_size must be at least 1, not ", *options.micro_batch_size));
  }
  const int64_t count = model.parameters().total_size();
  const FlatRange trained = TrainedRange(model.parameters());
  std::unique_ptr<FixedPointSum> sum;
  const auto allocate = [&]() -> absl::Status {
    RETURN_IF_ERROR(devices.AllocateParameters(count, trained));
    if (options.deterministic && trained.size() > 0) {
      ASSIGN_OR_RETURN(sum, devices.MakeFixedPointSum(count, trained));
    }
    return absl::OkStatus();
  };
  if (const absl::Status status = allocate(); !status.ok()) {
    return absl::Status(status.code(),
                        absl::StrCat("no room for a model of ", Counted(count, "parameter"), ": ",
                                     status.message()));
  }
  auto engine = absl::WrapUnique(new Engine(model, devices, options, trained, std::move(sum)));
  for (int i = 0; i < devices.size() && !options.class_weights.empty(); ++i) {
    ASSIGN_OR_RETURN(engine->states_[i].class_weights,
                     devices.device(i).Allocate(options.class_weights.size() * sizeof(float)));
  }
  return engine;
}

Engine::Engine(const Model& model, DeviceGroup& devices, const Options& options, FlatRange trained,
               std::unique_ptr<FixedPointSum> sum)
    : model_(model),
      devices_(devices),
      options_(options),
      trained_(trained),
      sum_(std::move(sum)),
      storage_{devices.dtype(), options.recompute},
      workspace_budget_(devices.PreferredWorkspaceBytes()),
      changing_{0, model.parameters().total_size()} {
  options_.fixes_micro_batches |= options.deterministic;
  CHECK(!options_.fixes_micro_batches || options.micro_batch_size.has_value());
  for (int i = 0; i < devices.size(); ++i) states_.push_back({Workspace(devices.device(i))});
}

absl::Span<float> Engine::weights() { return devices_.host_weights(); }

absl::Span<const float> Engine::gradient() {
  CHECK(!options_.deterministic);
  return devices_.host_gradient();
}

absl::Span<const int64_t> Engine::fixed_point_gradient() {
  CHECK(sum_ != nullptr);
  return sum_->values();
}

absl::StatusOr<Tally> Engine::Train(const Dataset& data, absl::Span<const int32_t> samples,
                                    int64_t step, int64_t epoch, RoundTotals totals,
                                    const Transfers& transfers) {
  CHECK(!samples.empty() && trained_.size() > 0);
  const bool weighted = !options_.class_weights.empty();
  if (weighted) step_weights_.Update(options_.class_weights, totals.class_counts);
  if (weighted && storage_.dtype == Dtype::kFp16) {
    totals.loss_scale = step_weights_.SafeLossScale(totals.loss_scale, options_.label_smoothing);
  }
  absl::StatusOr<Tally> tally = Run({.data = data,
                                     .samples = samples,
                                     .step = step,
                                     .epoch = epoch,
                                     .totals = totals,
                                     .transfers = transfers});
  if (tally.ok() && weighted && step_weights_.weighs_nothing()) return Tally();
  return tally;
}

double Engine::tokens() const { return std::accumulate(lengths_.begin(), lengths_.end(), 0.0); }

double Engine::flops() const {
  double flops = 0;
  for (const DeviceState& state : states_) flops += state.flops;
  return flops;
}

absl::StatusOr<Tally> Engine::Evaluate(const Dataset& data, absl::Span<const int32_t> samples,
                                       absl::Span<const int64_t> runs, RoundTotals totals) {
  Clear(outputs_);
  if (samples.empty()) return Tally();
  ASSIGN_OR_RETURN(const Tally tally,
                   Run({.data = data, .samples = samples, .runs = runs, .totals = totals}));
  JoinParts();
  return tally;
}

absl::StatusOr<Tally> Engine::Run(const Work& work) {
  CHECK_LE(std::ssize(work.samples), work.totals.samples);
  RETURN_IF_ERROR(Plan(work));
  if (parts_.size() < plan_.size()) parts_.resize(plan_.size());
  for (DeviceState& state : states_) state.flops = 0;
  devices_.SetUnused(work.transfers.unused);
  devices_.Begin(*work.transfers.flow, changing_);
  const absl::StatusOr<bool> complete =
      options_.deterministic ? ComputeInFixedPoint(work) : ComputeInFloats(work);
  absl::Status status = complete.status();
  // Finish runs even after a failure, so that no device uses host memory that the next call
  // changes.
  status.Update(devices_.Finish());
  if (!status.ok()) {
    return Explain({std::ranges::max(plan_, {}, &MicroBatch::samples), status, /*in_pass=*/true});
  }
  if (work.transfers.lost()) return Tally();
  if (options_.frozen_weights_stay) changing_ = trained_;
  Tally tally = Count(work);
  if (!*complete) tally.loss_sum = std::numeric_limits<double>::quiet_NaN();
  return tally;
}

absl::Status Engine::Plan(const Work& work) {
  lengths_.clear();
  for (const int32_t sample : work.samples) {
    lengths_.push_back(work.data.Tokens(sample, work.epoch));
  }
  const std::optional<int64_t> size = options_.micro_batch_size;
  const auto fits = [&](int count, int tokens) {
    return size ? count <= *size : BytesFor(count, tokens) <= workspace_budget_;
  };
  while (true) {
    if (!options_.fixes_micro_batches) {
      PlanMicroBatches(lengths_, devices_.size(), fits, plan_);
    } else if (!PlanFixedMicroBatches(lengths_, work.runs, devices_.size(), *size, plan_)) {
      return Explain({plan_.back(), absl::ResourceExhaustedError("too many tokens")});
    }
    const std::optional<Shortage> shortage = ReserveWorkspaces();
    if (!shortage) return absl::OkStatus();
    const auto& [micro_batch, cause, in_pass] = *shortage;
    if (size || micro_batch.samples == 1 || !absl::IsResourceExhausted(cause)) {
      return Explain(*shortage);
    }
    // Another process has taken memory that was free when the budget was set.
    workspace_budget_ = BytesFor(micro_batch.samples, micro_batch.tokens) / 2;
  }
}

std::optional<Engine::Shortage> Engine::ReserveWorkspaces() {
  for (const MicroBatch& micro_batch : plan_) {
    absl::Status status = states_[micro_batch.device].workspace.Reserve(
        model_.WorkspaceBytes(micro_batch.samples, micro_batch.tokens, storage_),
        workspace_budget_);
    if (!status.ok()) return Shortage{micro_batch, std::move(status)};
  }
  return std::nullopt;
}

size_t Engine::BytesFor(int samples, int tokens) const {
  return model_.WorkspaceBytes(samples, tokens, storage_) +
         model_.WidenedBytes(samples, tokens, storage_);
}

// Adds what a user can do about a lack of memory, and leaves other failures as they are.
absl::Status Engine::Explain(const Shortage& shortage) {
  const auto& [micro_batch, cause, in_pass] = shortage;
  if (!absl::IsResourceExhausted(cause)) return cause;
  const int length = std::max(options_.max_tokens, std::ranges::max(lengths_));
  const int too_many = std::min(micro_batch.samples, std::numeric_limits<int>::max() / length);
  const auto bytes_for = [&](int samples) { return BytesFor(samples, samples * length); };
  int fitting = 0;
  if (in_pass) {
    while (fitting + 1 < too_many && bytes_for(fitting + 1) <= workspace_budget_) ++fitting;
  } else {
    fitting = states_[micro_batch.device].workspace.LargestThatFits(too_many, bytes_for);
  }
  std::string advice = "set a lower train.micro_batch_size";
  if (fitting > 0) absl::StrAppend(&advice, ": ", fitting, " fits");
  if (micro_batch.samples == 1) {
    advice = absl::StrCat("train.micro_batch_size can go no lower, so use ",
                          options_.recompute ? "" : "train.recompute_activations, ",
                          "smaller samples, a smaller model or a device with more memory");
  }
  return absl::ResourceExhaustedError(absl::StrCat("no memory for a micro-batch of ",
                                                   Counted(micro_batch.samples, "sample"), " (",
                                                   cause.message(), "); ", advice));
}

absl::StatusOr<bool> Engine::ComputeInFloats(const Work& work) {
  const bool trains = work.step.has_value();
  // Outside host memory, one large clearing is faster than many small ones.
  const bool skips_unused = devices_.ComputesInHostMemory() && devices_.size() == 1;
  std::atomic<bool> unreadable = false;
  const auto queue_passes = [&](int device) {
    if (trains) {
      ZeroGradient(device, skips_unused ? work.transfers.unused : absl::Span<const FlatRange>());
    }
    const auto first_from = [&](auto micro_batch) {
      return std::ranges::find(micro_batch, plan_.end(), device, &MicroBatch::device);
    };
    auto next = first_from(plan_.begin());
    while (next != plan_.end() && !unreadable && !work.transfers.lost()) {
      const size_t index = next - plan_.begin();
      next = first_from(next + 1);
      Queue(work, index, /*releases=*/next == plan_.end());
      if (!states_[device].batch.failure.ok()) unreadable = true;
    }
  };
  RETURN_IF_ERROR(devices_.ForEachDevice(devices_.size(), queue_passes));
  if (unreadable) {
    for (const DeviceState& state : states_) RETURN_IF_ERROR(state.batch.failure);
  }
  if (!trains || work.transfers.lost()) return true;
  RETURN_IF_ERROR(devices_.BeginSum(1 / work.totals.loss_scale));
  const TraceSpan span("reduce", *work.step);
  RETURN_IF_ERROR(devices_.FinishSum());
  return true;
}

absl::StatusOr<bool> Engine::ComputeInFixedPoint(const Work& work) {
  const bool trains = work.step.has_value();
  if (trains) sum_->Clear();
  for (size_t first = 0; first < plan_.size() && !work.transfers.lost(); first += devices_.size()) {
    const auto turn = absl::MakeConstSpan(plan_).subspan(first, devices_.size());
    RETURN_IF_ERROR(devices_.ForEachDevice(static_cast<int>(turn.size()), [&](int device) {
      if (trains) ZeroGradient(device);
      Queue(work, first + device);
      if (work.totals.loss_scale == 1) return;
      devices_.device(device).Scale(trained_.size(), 1 / work.totals.loss_scale,
                                    devices_.gradient(device) + trained_.begin);
    }));
    for (const MicroBatch& done : turn) RETURN_IF_ERROR(states_[done.device].batch.failure);
    if (!trains) continue;
    const TraceSpan span("reduce", *work.step);
    gradients_.clear();
    for (const MicroBatch& done : turn) gradients_.push_back(devices_.gradient(done.device));
    sum_->Add(gradients_, FixedPointLimit(CountFixedMicroBatches(work.totals.samples,
                                                                 *options_.micro_batch_size)));
  }
  if (!trains) return true;
  return sum_->Finish();
}

void Engine::ZeroGradient(int device, absl::Span<const FlatRange> unused) {
  int64_t from = trained_.begin;
  auto zero_until = [&](int64_t end) {
    if (from < end) devices_.device(device).Zero(devices_.gradient(device) + from, end - from);
  };
  for (const FlatRange& gap : unused) {
    zero_until(gap.begin);
    from = gap.end;
  }
  zero_until(trained_.end);
}

void Engine::Queue(const Work& work, size_t index, bool releases) {
  const MicroBatch& micro_batch = plan_[index];
  const int device = micro_batch.device;
  DeviceState& state = states_[device];
  Batch& batch = state.batch;
  {
    const TraceSpan span("data", work.step.value_or(0));
    work.data.Fill(work.samples.subspan(micro_batch.first, micro_batch.samples), work.epoch, batch);
  }
  if (!batch.failure.ok()) return;
  if (work.step) state.flops += model_.TrainingFlops(batch);
  // The workspace was sized by what Dataset::Tokens said.
  CHECK_LE(std::ssize(batch.token_ids), micro_batch.tokens);
  Clear(parts_[index]);
  Flow* const flow = devices_.flow(device);
  NoReleaseFlow no_release(flow);
  const ProfileRange range(devices_.device(device), "micro-batch");
  model_.Run(batch,
             {.device = &devices_.device(device),
              .weights = devices_.weights(device),
              .gradient = work.step.has_value() ? devices_.gradient(device) : nullptr,
              .workspace = state.workspace.memory(),
              .seed = options_.seed,
              .step = work.step.value_or(0),
              .second_loss_weight = static_cast<float>(work.second_loss_weight()),
              .flow = releases || flow == nullptr ? flow : &no_release,
              .storage = storage_,
              .rounded_weights = devices_.rounded_weights(device),
              .loss_scale = work.totals.loss_scale,
              .label_smoothing = options_.label_smoothing,
              .share_of_step =
                  static_cast<float>(micro_batch.samples) / static_cast<float>(work.totals.samples),
              .class_weights = UploadClassWeights(work, device)},
             parts_[index]);
}

const float* Engine::UploadClassWeights(const Work& work, int device) {
  std::byte* const memory = states_[device].class_weights.get();
  if (!work.step || memory == nullptr) return nullptr;
  const absl::Span<const float> weights = step_weights_.values();
  devices_.device(device).CopyToDevice(weights.data(), weights.size() * sizeof(float), memory);
  return reinterpret_cast<const float*>(memory);
}

Tally Engine::Count(const Work& work) const {
  const auto sum = [](const std::vector<float>& losses) {
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  };
  Tally tally;
  for (const Outputs& part : absl::MakeConstSpan(parts_).first(plan_.size())) {
    const double loss = sum(part.losses) + work.second_loss_weight() * sum(part.second_losses);
    tally += {.loss_sum = options_.deterministic ? RoundForExactSums(loss) : loss,
              .count = std::ssize(part.losses)};
  }
  return tally;
}

void Engine::JoinParts() {
  std::vector<size_t> order(plan_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return plan_[index].first; });
  for (const size_t index : order) {
    const Outputs& part = parts_[index];
    Append(part.losses, outputs_.losses);
    Append(part.second_losses, outputs_.second_losses);
    Append(part.logits, outputs_.logits);
    Append(part.choices, outputs_.choices);
  }
}

}  // namespace shoal
