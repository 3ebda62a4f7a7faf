#include "tests/simulator/toy_worker.h"

#include <algorithm>
#include <utility>

#include "common/config/policy.h"

namespace shoal::simulator {
namespace {

constexpr size_t kPageBytes = 4096;

}  // namespace

ToyWorker::ToyWorker(World& world, const Scenario& scenario, const ToyModel& model,
                     Inspector& inspector, worker::WorkerNode& node, Later later)
    : world_(world),
      scenario_(scenario),
      model_(model),
      inspector_(inspector),
      node_(node),
      later_(std::move(later)),
      seconds_per_sample_(scenario.seconds_per_sample *
                          world.random().Spread(1, scenario.slowest_worker)),
      in_place_(scenario.in_place),
      weights_memory_(model.manifest().parameters.total_size() + kPageBytes / sizeof(float)),
      lookups_(world, model, node),
      late_pulls_(world, model, node) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(weights_memory_.data()) % kPageBytes;
  weights_ = absl::MakeSpan(weights_memory_)
                 .subspan(skipped / sizeof(float), model.manifest().parameters.total_size());
  const size_t bytes = weights_.size() * sizeof(int64_t);
  if (scenario.config.cluster.transport == Transport::kAuto) {
    segment_ = SharedSegment::Create(bytes);
  }
  if (!segment_) own_memory_.resize(bytes);
  pushed_ = segment_ ? segment_->bytes() : absl::MakeSpan(own_memory_);
}

void ToyWorker::Continue() {
  if (node_.config() && !std::exchange(offered_, true)) {
    const DeviceKind device = scenario_.hosting_share > 0 ? DeviceKind::kCuda : DeviceKind::kCpu;
    node_.MakeOffer({model_.manifest(), device, "toy"}, weights_,
                    in_place_ ? worker::WeightsAccess::kInPlace : worker::WeightsAccess::kCopy,
                    segment_.get());
  }
  if (const std::optional<Lease> lease = node_.TakeLease()) Begin(*lease);
  if (!pulling_ || between_pulls_) return;
  const PullProgress progress = lookups_.requested() ? lookups_.Take() : TakeWeights();
  if (progress == PullProgress::kWaiting) return;
  const bool has_weights = read_.size() == weights_.size() && late_pulls_.complete();
  if (progress == PullProgress::kLost) {
    world_.Count("lease: lost while pulling");
    pulling_.reset();
    node_.Finish();
  } else if (has_weights && lookups_.complete()) {
    Compute(*std::exchange(pulling_, std::nullopt));
  } else if (has_weights) {
    between_pulls_ = true;
    later_(absl::Seconds(seconds_per_sample_), [this] {
      between_pulls_ = false;
      lookups_.Request();
    });
  }
  later_(absl::ZeroDuration(), [] {});  // An empty action makes Continue run again.
}

PullProgress ToyWorker::TakeWeights() {
  if (!late_pulls_.complete() && (late_pulls_.early() || read_.size() == weights_.size())) {
    return late_pulls_.Continue(weights_, absl::MakeSpan(read_));
  }
  const std::optional<int64_t> ready =
      node_.WeightsReady(std::min(std::ssize(read_) + 1, std::ssize(weights_)));
  if (!ready) return PullProgress::kWaiting;
  if (*ready == worker::WorkerNode::kLost) return PullProgress::kLost;
  device_weights_ = node_.TakeDeviceWeights();
  if (device_weights_.has_value() != node_.on_devices()) world_.Fail("the weights are elsewhere");
  read_.insert(read_.end(), weights().begin() + std::ssize(read_), weights().begin() + *ready);
  return PullProgress::kArrived;
}

bool ToyWorker::Explains(const absl::Status& outcome) {
  if (hangs_ && node_.stop() && node_.stop()->stuck) {
    world_.Count("worker: is ended as stuck");
    return true;
  }
  if (!has_other_data_ || !absl::IsInvalidArgument(outcome)) return false;
  world_.Count("worker: is refused for its data");
  return true;
}

void ToyWorker::Begin(const Lease& lease) {
  if (has_other_data_ && lease.kind != LeaseKind::kCheck && lease.kind != LeaseKind::kCollect) {
    world_.Fail("a worker with other data is trusted");
  }
  std::ranges::fill(pushed_, std::byte{0xbf});
  if (IsLent(device_gradient_)) world_.Fail("a lease begins while the last gradient is lent");
  device_weights_.reset();
  read_.clear();
  late_pulls_.Clear();
  written_from_ = std::ssize(weights_);
  lookups_.Begin(lease, scenario_.config.train.micro_batch_size.value_or(1));
  if (lease.kind == LeaseKind::kInitialize) return PushBuckets(lease, 0);
  const bool pulls_late = lease.kind == LeaseKind::kTrain && !in_place_ && !node_.on_devices() &&
                          model_.layout().trained().size() > 0 && world_.random().Chance(0.25);
  // In async mode two pulls may find different versions, and the inspector expects one in a chunk.
  const bool cuts_chunks = scenario_.config.cluster.staleness_bound() == 0;
  node_.PullWeights(pulls_late ? late_pulls_.Plan(lease, cuts_chunks) : model_.Unused(lease));
  pulling_ = lease;
  if (!lookups_.complete() && world_.random().Chance(0.5)) lookups_.Request();
}

void ToyWorker::PushBuckets(const Lease& lease, int first) {
  for (int bucket = first; bucket < scenario_.buckets; ++bucket) {
    if (!node_.HasRoomForBucket() || world_.random().Chance(0.2)) {
      return later_(absl::Milliseconds(5), [this, lease, bucket] { PushBuckets(lease, bucket); });
    }
    node_.PushBucket(bucket, model_.tables().GivenBucket(bucket));
  }
  Compute(lease);
}

void ToyWorker::Compute(const Lease& lease) {
  if (!in_place_) inspector_.OnRead(node_.id(), lease, read_);
  inspector_.OnRowsRead(node_.id(), lease, lookups_.rows());
  if (hangs_) return;
  const double seconds = seconds_per_sample_ * static_cast<double>(lease.size());
  const absl::Duration duration = world_.random().Seconds(seconds, 1.2 * seconds);
  if (lease.kind == LeaseKind::kTrain && !device_weights_ && world_.random().Chance(0.5)) {
    const int64_t begin = world_.random().Between(0, std::ssize(weights_));
    later_(duration / 2,
           [this, lease, begin] { node_.Release(Write(lease, ResultOf(lease), begin), begin); });
  }
  later_(duration, [this, lease] { Finish(lease); });
}

ToyModel::Result ToyWorker::ResultOf(const Lease& lease) {
  if (lease.kind != LeaseKind::kInitialize && !SameBits(read_, weights())) {
    if (!in_place_) world_.Fail("weights changed during a computation");
    world_.Count("lease: its weights changed in place");
  }
  return model_.Compute(lease, weights(), lookups_.rows());
}

Tally ToyWorker::FirstBatch(const Lease& lease, int64_t step) const {
  const int64_t end = std::min(lease.end, lease.begin + LeaseGrain(scenario_.config));
  Tally tally = model_
                    .Compute({lease.term, LeaseKind::kTrain, step, lease.begin, end, lease.total},
                             weights_, lookups_.rows())
                    .tally;
  if (has_other_data_) tally.loss_sum = 2 * tally.loss_sum + 1;
  return tally;
}

void ToyWorker::Finish(const Lease& lease) {
  if (lease.kind == LeaseKind::kCollect) return node_.Finish();
  if (lease.kind == LeaseKind::kCheck) {
    world_.Count(lease.begin == 0 ? "lease: checks the data" : "lease: checks a later micro-batch");
    return node_.Finish({.tally = FirstBatch(lease, lease.step + 1)});
  }
  LeaseResult report;
  if (lease.kind == LeaseKind::kTrain && model_.manifest().traits.answers_data_checks) {
    report.first_batch = FirstBatch(lease, lease.step);
    report.ends_job = lease.step == scenario_.stop_step && lease.end == lease.total;
  }
  const ToyModel::Result result = ResultOf(lease);
  if (lease.kind == LeaseKind::kEvaluate) {
    if (device_weights_) world_.Count("lease: evaluates on the devices");
    return node_.Finish({.tally = result.tally, .scores = result.scores});
  }
  report.tally = result.tally;
  report.scores = result.scores;
  if (lease.kind == LeaseKind::kTrain && !scenario_.tables.empty()) {
    report.unused_tensors = model_.UnusedTables(lease);
    lookups_.SetGradients(result.rows, scenario_.config.train.deterministic);
  }
  if (device_weights_) return node_.Finish(report, LendGradient(result));
  node_.Finish(report, Write(lease, result, 0));
}

Payload ToyWorker::LendGradient(const ToyModel::Result& result) {
  world_.Count("lease: trains on the devices");
  const ToyModel::Result& kept = *device_gradient_ = result;
  if (kept.fixed_point.empty()) return {device_gradient_, absl::MakeConstSpan(kept.values)};
  return {device_gradient_, absl::MakeConstSpan(kept.fixed_point)};
}

worker::FlatValues ToyWorker::Write(const Lease& lease, const ToyModel::Result& result,
                                    int64_t begin) {
  std::vector<FlatRange> unused = model_.Unused(lease);
  if (late_pulls_.planned()) {
    // A script learns which rows have no gradient only as its backward pass reaches them.
    std::erase_if(unused, [&](const FlatRange& range) { return range.end <= begin; });
    node_.SetUnpushed(unused);
  }
  auto write = [&]<typename T>(std::vector<T> values) -> worker::FlatValues {
    for (const FlatRange& range : unused) {
      std::fill(values.begin() + range.begin, values.begin() + range.end, -1);
    }
    T* const buffer = reinterpret_cast<T*>(pushed_.data());
    std::copy(values.begin() + begin, values.begin() + std::exchange(written_from_, begin),
              buffer + begin);
    return absl::MakeConstSpan(buffer, values.size());
  };
  return result.fixed_point.empty() ? write(result.values) : write(result.fixed_point);
}

}  // namespace shoal::simulator
