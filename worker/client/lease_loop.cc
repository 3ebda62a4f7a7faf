#include "worker/client/lease_loop.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/monitor/trace.h"
#include "common/base/status_macros.h"
#include "common/config/policy.h"

namespace shoal::worker {
namespace {

void ReportProcessMetrics(const Lease& lease, const Tally& tally, absl::Duration time) {
  const auto samples = static_cast<double>(lease.size());
  SetProcessMetric(ProcessMetric::kStep, static_cast<double>(lease.step));
  if (tally.count > 0) SetProcessMetric(ProcessMetric::kLoss, tally.mean_loss());
  SetProcessMetric(ProcessMetric::kSamplesPerSecond, samples / absl::ToDoubleSeconds(time));
  AddToProcessMetric(ProcessMetric::kSamples, samples);
}

}  // namespace

size_t LeaseLoop::GradientBytes(const ParameterList& parameters) const {
  return parameters.total_size() * (config().train.deterministic ? sizeof(int64_t) : sizeof(float));
}

std::byte* LeaseLoop::SharePushMemory(const ParameterList& parameters) {
  if (config().cluster.transport != Transport::kAuto || parameters.total_size() == 0) {
    return nullptr;
  }
  push_segment_ = node_.CreateSegment(GradientBytes(parameters));
  return push_segment_ != nullptr ? push_segment_->bytes().data() : nullptr;
}

void LeaseLoop::MakeOffer(Offer offer, absl::Span<float> weights, WeightsAccess access,
                          WriteInitialWeights write_initial_weights,
                          ReadInitialRows read_initial_rows, CollectRows collect_rows) {
  weights_ = weights;
  eval_rows_ = offer.manifest.eval_samples;
  write_initial_weights_ = std::move(write_initial_weights);
  buckets_ = offer.manifest.parameters.buckets();
  read_initial_rows_ = std::move(read_initial_rows);
  collect_rows_ = std::move(collect_rows);
  node_.Call(
      [&](WorkerNode& node) { node.MakeOffer(std::move(offer), weights, access, push_segment_); });
}

absl::StatusOr<std::optional<Lease>> LeaseLoop::Next() {
  while (true) {
    if (!std::exchange(finished_, true)) node_.Call([](WorkerNode& node) { node.Finish(); });
    std::optional<Lease> lease;
    const auto take_lease = [&](WorkerNode& node) {
      lease = node.TakeLease();
      on_devices_ = node.on_devices();
      shards_ = node.shards();
      return lease.has_value();
    };
    if (const std::optional<absl::Status> outcome = node_.Await(take_lease)) {
      RETURN_IF_ERROR(*outcome);
      return std::nullopt;
    }
    lease_ = *lease;
    finished_ = false;
    began_ = absl::Now();
    weights_ready_ = 0;
    requested_weights_ = false;
    awaited_ids_.clear();
    collected_.reset();
    RETURN_IF_ERROR(CheckLease());
    if (lease_.kind == LeaseKind::kTrain) return lease;
    if (lease_.kind == LeaseKind::kInitialize) {
      RETURN_IF_ERROR(PushInitialWeights());
      continue;
    }
    PullWeights();
    if (!AwaitWeights(std::ssize(weights_))) continue;
    if (lease_.kind != LeaseKind::kCollect) return lease;
    if (collect_rows_) RETURN_IF_ERROR(collect_rows_());
    if (lost()) continue;
    collected_ = lease;
    Finish({});
  }
}

absl::Status LeaseLoop::PushInitialWeights() {
  RETURN_IF_ERROR(write_initial_weights_(std::exchange(overwritten_, false)));
  for (int bucket = 0; bucket < buckets_; ++bucket) {
    if (node_.Await([](WorkerNode& node) { return node.HasRoomForBucket(); })) break;
    ASSIGN_OR_RETURN(Payload rows, read_initial_rows_(bucket));
    node_.Call([&](WorkerNode& node) { node.PushBucket(bucket, std::move(rows)); });
  }
  Finish({}, absl::MakeConstSpan(weights_));
  return absl::OkStatus();
}

absl::Status LeaseLoop::CheckLease() const {
  if (lease_.kind == LeaseKind::kCheck && lease_.step >= plan_.total_steps()) {
    return absl::InternalError("the coordinator asked for a check after the last step");
  }
  const bool trains = lease_.kind == LeaseKind::kTrain;
  if (!trains && lease_.kind != LeaseKind::kEvaluate) return absl::OkStatus();
  if (trains ? lease_.step > plan_.total_steps() || lease_.total != plan_.StepSize(lease_.step)
             : lease_.total != eval_rows_) {
    return absl::InternalError("the coordinator gave a lease that does not fit the data");
  }
  const int64_t grain = LeaseGrain(config());
  if (lease_.begin % grain != 0 || (lease_.end % grain != 0 && lease_.end != lease_.total)) {
    return absl::InternalError("the coordinator gave a lease that cuts through a micro-batch");
  }
  return absl::OkStatus();
}

int64_t LeaseLoop::EndIn(int64_t step) const {
  return step > plan_.total_steps() ? 0 : std::min(lease_.end, plan_.StepSize(step));
}

std::vector<int32_t> LeaseLoop::SamplesIn(int64_t step) const {
  const int64_t end = EndIn(step);
  if (lease_.begin >= end) return {};
  const std::vector<int64_t> samples = plan_.Samples(step, lease_.begin, end);
  return {samples.begin(), samples.end()};
}

std::vector<uint16_t> LeaseLoop::ComingLengths(
    absl::FunctionRef<int(int32_t, int64_t)> tokens) const {
  const int64_t step = lease_.step + config().cluster.staleness_bound() + 1;
  std::vector<uint16_t> lengths;
  for (const int32_t sample : SamplesIn(step)) {
    lengths.push_back(static_cast<uint16_t>(tokens(sample, plan_.Epoch(step))));
  }
  return lengths;
}

void LeaseLoop::PullWeights(std::vector<FlatRange> unused) {
  overwritten_ = true;
  node_.Call([&](WorkerNode& node) { node.PullWeights(std::move(unused)); });
}

bool LeaseLoop::AwaitWeights(int64_t end) {
  WeightsReady(end, absl::InfiniteDuration());
  return !lost();
}

int64_t LeaseLoop::WeightsReady(int64_t end, absl::Duration patience) {
  if (lost() || weights_ready_ >= end) return weights_ready_;
  std::optional<TraceSpan> span;
  if (lease_.kind == LeaseKind::kTrain) span.emplace("pull", lease_.step);
  const absl::Time deadline = absl::Now() + patience;
  std::optional<int64_t> ready;
  const auto has_waited = [&](WorkerNode& node) {
    ready = node.WeightsReady(end);
    return ready || absl::Now() >= deadline;
  };
  const bool ended = node_.Await(has_waited).has_value();
  return weights_ready_ = ready.value_or(ended ? WorkerNode::kLost : weights_ready_);
}

void LeaseLoop::RequestWeights(absl::Span<const FlatRange> wanted) {
  if (lost()) return;
  requested_weights_ = true;
  node_.Call([&](WorkerNode& node) { node.RequestWeights(wanted); });
}

bool LeaseLoop::AwaitRequestedWeights(absl::Duration patience) {
  if (lost() || !requested_weights_) return true;
  const TraceSpan span("pull", lease_.step);
  const absl::Time deadline = absl::Now() + patience;
  std::optional<bool> came;
  const auto has_waited = [&](WorkerNode& node) {
    came = node.TakeRequestedWeights();
    return came || absl::Now() >= deadline;
  };
  if (node_.Await(has_waited)) came = false;
  if (!came) return false;
  requested_weights_ = false;
  if (!*came) weights_ready_ = WorkerNode::kLost;
  return true;
}

std::optional<std::vector<Payload>> LeaseLoop::PullRows(const std::vector<Payload>& ids,
                                                        absl::Duration patience) {
  std::optional<TraceSpan> span;
  if (lease_.kind == LeaseKind::kTrain) span.emplace("pull", lease_.step);
  const bool resumes = std::ranges::equal(ids, awaited_ids_, {}, &Payload::bytes, &Payload::bytes);
  if (!resumes && !awaited_ids_.empty() && !AwaitRows(patience)) return std::nullopt;
  if (lost()) return std::vector<Payload>();
  if (!resumes) {
    awaited_ids_ = ids;
    node_.Call([&](WorkerNode& node) { node.RequestRows(ids); });
  }
  return AwaitRows(patience);
}

std::optional<std::vector<Payload>> LeaseLoop::AwaitRows(absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  std::optional<std::vector<Payload>> rows;
  const auto has_waited = [&](WorkerNode& node) {
    rows = node.TakeRows();
    return rows || absl::Now() >= deadline;
  };
  if (node_.Await(has_waited)) rows.emplace();
  if (!rows) return std::nullopt;
  awaited_ids_.clear();
  if (rows->empty()) weights_ready_ = WorkerNode::kLost;
  return rows;
}

void LeaseLoop::SetRowGradients(std::vector<Payload> rows) {
  node_.Call([&](WorkerNode& node) { node.SetRowGradients(std::move(rows)); });
}

std::optional<Payload> LeaseLoop::TakeDeviceWeights() {
  std::optional<Payload> weights;
  node_.Call([&](WorkerNode& node) { weights = node.TakeDeviceWeights(); });
  return weights;
}

std::vector<BorrowedChunk> LeaseLoop::Borrowed(FlatRange range) {
  std::vector<BorrowedChunk> chunks;
  node_.Call([&](WorkerNode& node) { chunks = node.Borrowed(range); });
  return chunks;
}

int64_t LeaseLoop::Staleness() {
  const int64_t bound = config().cluster.staleness_bound();
  if (bound == 0) return 0;
  int64_t oldest = 0;
  node_.Call([&](WorkerNode& node) { oldest = node.oldest_read(); });
  return std::clamp<int64_t>(lease_.newest_version() - oldest, 0, bound);
}

void LeaseLoop::SetUnpushed(std::vector<FlatRange> unpushed) {
  node_.Call([&](WorkerNode& node) { node.SetUnpushed(std::move(unpushed)); });
}

void LeaseLoop::Release(FlatValues gradient, int64_t begin) {
  node_.Call([&](WorkerNode& node) { node.Release(gradient, begin); });
}

void LeaseLoop::RecordFinish(const Tally& tally) {
  finished_ = true;
  if (lease_.kind == LeaseKind::kTrain) ReportProcessMetrics(lease_, tally, absl::Now() - began_);
}

void LeaseLoop::Finish(LeaseResult result, Payload gradient) {
  RecordFinish(result.tally);
  node_.Call([&](WorkerNode& node) { node.Finish(std::move(result), std::move(gradient)); });
}

void LeaseLoop::Finish(LeaseResult result, std::optional<FlatValues> gradient) {
  RecordFinish(result.tally);
  node_.Call([&](WorkerNode& node) { node.Finish(std::move(result), gradient); });
}

}  // namespace shoal::worker
