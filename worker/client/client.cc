#include "worker/client/client.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal {
namespace {

void ReportProcessMetrics(const Lease& lease, const Tally& tally, absl::Duration time) {
  const auto samples = static_cast<double>(lease.size());
  SetProcessMetric(ProcessMetric::kStep, static_cast<double>(lease.step));
  if (tally.count > 0)
    SetProcessMetric(ProcessMetric::kLoss, tally.loss_sum / static_cast<double>(tally.count));
  SetProcessMetric(ProcessMetric::kSamplesPerSecond, samples / absl::ToDoubleSeconds(time));
  AddToProcessMetric(ProcessMetric::kSamples, samples);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Join(const JoinTarget& target, Options options) {
  ASSIGN_OR_RETURN(const std::optional<Address> coordinator,
                   target.Await(options.join_timeout, options.interrupted));
  if (!coordinator) return nullptr;
  const PeerId id = RandomId();
  ASSIGN_OR_RETURN(std::unique_ptr<Network> network, Network::Create(id));
  std::unique_ptr<Client> client(
      new Client(id, std::move(network), target, *coordinator, std::move(options)));
  const std::optional<absl::Status> outcome =
      client->loop_->Await([&] { return client->node_.config().has_value(); });
  if (outcome) {
    RETURN_IF_ERROR(*outcome);
    return nullptr;
  }
  StartTrace(client->config(), "worker");
  client->loop_->Call([&] {
    client->network_->SetAccess(client->access());
    if (const std::optional<int64_t> count = client->config().cluster.connections) {
      client->network_->SetConnections(static_cast<int>(*count));
    }
  });
  return client;
}

Client::Client(PeerId id, std::unique_ptr<Network> network, const JoinTarget& target,
               const Address& coordinator, Options options)
    : network_(std::move(network)),
      node_(id, MakeHello(Role::kWorker, options.labels), options.join_timeout) {
  node_.SetCoordinator(coordinator.ToString());
  NodeLoop::Hooks hooks = target.HooksFor(node_, *network_);
  if (options.interrupted) {
    hooks.poll = [this, interrupted = std::move(options.interrupted),
                  seek = std::move(hooks.poll)] {
      if (interrupted()) node_.Interrupt();
      seek();
    };
  }
  loop_.emplace(node_, *network_, std::move(hooks));
  thread_ = std::jthread([this, on_end = std::move(options.on_end)] {
    const absl::Status outcome = loop_->Run();
    network_->Close();
    if (node_.bytes_pulled() > 0) {
      Log(absl::StrCat("pulled ", node_.bytes_pulled(), " bytes, pushed ", node_.bytes_pushed(),
                       "; ", network_->shared_bytes(), " went through shared memory"));
    }
    if (node_.stop() && node_.stop()->stuck) {
      // The computing thread may never return, so nothing else would end the process.
      Log(outcome.message());
      std::_Exit(1);
    }
    if (on_end) on_end(outcome, node_.config().has_value());
  });
}

Client::~Client() { Leave(absl::OkStatus()); }

std::byte* Client::SharePushMemory(size_t bytes) {
  if (config().cluster.transport == Transport::kAuto) push_segment_ = SharedSegment::Create(bytes);
  return push_segment_ ? push_segment_->bytes().data() : nullptr;
}

void Client::MakeOffer(Offer offer, absl::Span<float> weights, WeightsAccess access) {
  loop_->Call([&] { node_.MakeOffer(std::move(offer), weights, access, push_segment_.get()); });
}

absl::StatusOr<std::optional<Lease>> Client::NextLease() {
  weights_ready_ = 0;
  const std::optional<absl::Status> outcome =
      loop_->Await([&] { return (lease_ = node_.TakeLease()).has_value(); });
  lease_began_ = absl::Now();
  if (!outcome) return lease_;
  RETURN_IF_ERROR(*outcome);
  return std::nullopt;
}

void Client::PullWeights(std::vector<FlatRange> unused) {
  loop_->Call([&] { node_.PullWeights(std::move(unused)); });
}

bool Client::AwaitWeights(int64_t end) {
  if (weights_ready_ != WorkerNode::kLost && weights_ready_ < end) {
    std::optional<TraceSpan> span;
    if (lease_->kind == LeaseKind::kTrain) span.emplace("pull", lease_->step);
    std::optional<int64_t> ready;
    loop_->Await([&] { return (ready = node_.WeightsReady(end)).has_value(); });
    weights_ready_ = ready.value_or(WorkerNode::kLost);
  }
  return weights_ready_ != WorkerNode::kLost;
}

int64_t Client::OldestRead() {
  int64_t version = 0;
  loop_->Call([&] { version = node_.oldest_read(); });
  return version;
}

void Client::Release(FlatValues values, int64_t begin) {
  loop_->Call([&] { node_.Release(values, begin); });
}

void Client::NoteFirstBatch(const Tally& tally) {
  loop_->Call([&] { node_.NoteFirstBatch(tally); });
}

void Client::EndJobWithLease() {
  loop_->Call([&] { node_.EndJobWithLease(); });
}

void Client::FinishLease(const Tally& tally, FlatValues values,
                         std::vector<uint16_t> coming_lengths, std::vector<int> unused_tensors) {
  if (lease_->kind == LeaseKind::kTrain)
    ReportProcessMetrics(*lease_, tally, absl::Now() - lease_began_);
  loop_->Call([&] {
    node_.FinishLease(tally, values, std::move(coming_lengths), std::move(unused_tensors));
  });
}

void Client::EndLostLease() {
  loop_->Call([&] { node_.EndLostLease(); });
}

void Client::FinishEvaluation(const Tally& tally, Scores scores) {
  loop_->Call([&] { node_.FinishEvaluation(tally, std::move(scores)); });
}

void Client::Leave(const absl::Status& reason, Departure departure) {
  loop_->Call([&] { node_.Leave(reason, departure); });
  if (thread_.joinable()) thread_.join();
  node_.ForgetWeights();
}

}  // namespace shoal
