#include "worker/client/worker_node.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/config/policy.h"

namespace shoal::worker {
namespace {

// The chunk number of an inquiry about an offer or a result.
constexpr int kNoChunk = -1;

}  // namespace

WorkerNode::WorkerNode(PeerId id, Hello hello, absl::Duration join_timeout)
    : Member(id, std::move(hello), join_timeout) {}

void WorkerNode::MakeOffer(Offer offer, absl::Span<float> weights, WeightsAccess access,
                           const SharedSegment* push_segment) {
  CHECK_EQ(std::ssize(weights), offer.manifest.parameters.total_size());
  layout_ = ChunkLayout(offer.manifest.parameters);
  weights_ = weights;
  access_ = access;
  push_segment_ = push_segment;
  offer_ = std::move(offer);
  Report();
}

void WorkerNode::ForgetWeights() {
  trained_.reset();
  frozen_.reset();
  pulls_export_ = false;
}

void WorkerNode::OnWelcome() {
  order_.admitted = false;
  order_.lease.reset();
  large_message_sent_at_.reset();
}

bool WorkerNode::transferring() const {
  if (!work_) return frozen_ && !frozen_->done();
  return work_->stage == Stage::kFinishing || work_->waiting_since ||
         (work_->row_pusher && !work_->row_pusher->done());
}

void WorkerNode::Report() {
  if (offer_ && !order_.admitted && MaySendLargeMessage()) Send(kCoordinator, *offer_);
  reported_transferring_ = transferring();
  const bool due = last_result_ && order_.lease == last_result_->lease &&
                   (last_result_->lease.kind != LeaseKind::kEvaluate || MaySendLargeMessage());
  Send(kCoordinator,
       WorkerReport{term_, due ? last_result_ : std::nullopt, reported_transferring_});
}

bool WorkerNode::MaySendLargeMessage() {
  if (large_message_sent_at_) {
    Send(kCoordinator, InquiryAt(kNoChunk, awake()));
    return false;
  }
  large_message_sent_at_ = awake();
  return true;
}

void WorkerNode::OnJobMessage(const Message& message) {
  if (const auto server = std::ranges::find(servers_, message.from, &Endpoint::id);
      server != servers_.end()) {
    silence_.OnMessage(static_cast<int>(server - servers_.begin()));
  }
  if (const auto* order = std::get_if<WorkerOrder>(&message.body)) {
    if (message.from == kCoordinator) OnWorkerOrder(*order, message.term);
  } else if (const auto* reply = std::get_if<InquiryReply>(&message.body)) {
    OnInquiryReply(message.from, *reply);
  } else if (message.term != term_) {
    return;
  } else if (const auto* weights = std::get_if<Weights>(&message.body)) {
    // A shard's late answer must not pass for the export, which has the same version.
    if (!pulls_export_ || message.from == kCoordinator) OnWeights(*weights);
  } else if (const auto* rows = std::get_if<PulledRows>(&message.body)) {
    OnPulledRows(*rows);
  } else if (const auto* ack = std::get_if<PushAck>(&message.body)) {
    if (work_ && ack->lease == work_->lease()) OnPushAck(*ack);
  }
  Advance();
}

void WorkerNode::OnPushAck(const PushAck& ack) {
  Work& work = *work_;
  if (!work.pusher && !work.exchange && !work.row_pusher) return;
  if (work.pusher) work.pusher->Acknowledge(ack.chunk, awake());
  if (work.exchange) work.exchange->Acknowledge();
  if (work.row_pusher) work.row_pusher->Acknowledge(ack.chunk, awake());
  if (ack.version > ack.lease.newest_version()) work.closed = true;
}

void WorkerNode::OnWorkerOrder(const WorkerOrder& order, uint64_t term) {
  if (std::pair(term, order.sequence) <= std::pair(order_term_, order_.sequence)) return;
  order_term_ = term;
  order_ = order;
  if (work_ &&
      (term > work_->lease().term || order.min_version > work_->lease().newest_version())) {
    work_->closed = true;
  }
  if (term <= term_ || order.servers.empty()) return;
  term_ = term;
  ForgetWeights();
  for (const Endpoint& server : std::exchange(servers_, order.servers)) routes_.erase(server.id);
  for (const Endpoint& server : servers_) routes_[server.id] = server.address;
  silence_ = ServerSilence(static_cast<int>(servers_.size()), awake());
}

void WorkerNode::OnInquiryReply(PeerId from, const InquiryReply& reply) {
  if (reply.chunk != kNoChunk) {
    for (Transfer* transfer : Transfers()) transfer->OnReply(reply);
  } else if (from == kCoordinator && large_message_sent_at_ &&
             ShowsLoss(reply, *large_message_sent_at_)) {
    large_message_sent_at_.reset();
  }
}

void WorkerNode::OnWeights(const Weights& weights) {
  if (weights.packing.on_devices) {
    if (!on_devices() || work_->pulled) return;
    if (weights.version > work_->lease().newest_version()) work_->closed = true;
    work_->pulled = !work_->lost() && work_->exchange->Accept(weights, awake());
  } else if (layout_.frozen().Contains(weights.chunk)) {
    if (frozen_) bytes_pulled_ += frozen_->Take(weights, awake());
  } else if (!OnRequestedWeights(weights) && work_ && !work_->pulled && trained_) {
    if (weights.version > work_->lease().newest_version()) {
      work_->closed = true;
      trained_->Cancel();
    }
    bytes_pulled_ += trained_->Take(weights, awake());
  }
}

void WorkerNode::OnTick() {
  Advance();
  if (!servers_.empty()) WatchServers();
}

std::vector<Transfer*> WorkerNode::Transfers() {
  std::vector<Transfer*> transfers;
  if (frozen_ && frozen_->transfer() != nullptr) transfers.push_back(frozen_->transfer());
  if (trained_ && trained_->transfer() != nullptr) transfers.push_back(trained_->transfer());
  // A push that is left from an older term is for other servers.
  if (!work_ || work_->lease().term != term_) return transfers;
  if (work_->pusher) transfers.push_back(&work_->pusher->transfer());
  if (work_->exchange) transfers.push_back(&work_->exchange->transfer());
  if (work_->late_puller) transfers.push_back(work_->late_puller->transfer());
  if (work_->row_puller) transfers.push_back(&work_->row_puller->transfer());
  if (work_->row_pusher) transfers.push_back(&work_->row_pusher->transfer());
  return transfers;
}

void WorkerNode::WatchServers() {
  // The servers of an ended term owe no answer, and a recovery may take any time to name the next.
  if (order_term_ > term_) return;
  const std::vector<Transfer*> transfers = Transfers();
  const double timeout = config()->cluster.reconnect_timeout_s;
  auto awaited = [&](int shard) {
    return !pulls_export_ && std::ranges::any_of(transfers, [shard](const Transfer* transfer) {
      return transfer->AwaitsShard(shard);
    });
  };
  for (const auto& [shard, silence] : silence_.Review(awake(), awaited)) {
    Log(absl::StrCat("cannot reach the server at ", servers_[shard].address, ": no answer for ",
                     absl::ToInt64Seconds(silence), " s; waiting for up to ", timeout,
                     " s (cluster.reconnect_timeout_s)"));
  }
  for (Transfer* transfer : transfers) {
    for (const Inquiry& inquiry : transfer->TakeInquiries(awake())) {
      Send(ServerOf(inquiry.chunk), inquiry);
    }
    if (const auto shard = transfer->SilentShard(awake(), absl::Seconds(timeout))) {
      Leave(absl::DeadlineExceededError(absl::StrCat("no answer from the server at ",
                                                     servers_[*shard].address, " for ", timeout,
                                                     " s (cluster.reconnect_timeout_s)")));
    }
  }
}

void WorkerNode::Advance() {
  if (work_) {
    Work& work = *work_;
    // A computation that has its weights goes on, since the lease may well be given back.
    if (order_.lease != work.lease() && !(work.stage == Stage::kComputing && work.pulled)) {
      work.dropped = true;
    }
    if (work.exchange) {
      ContinueExchange();
    } else {
      ContinueLatePull();
      ContinueRowPull();
      if (!work.pulled) ContinuePull();
      ContinuePush();
      ContinueRowPush();
    }
    if (work.stage == Stage::kFinishing
            ? settled()
            : work.stage == Stage::kReady && (work.dropped || work.closed)) {
      EndLease();
    }
  }
  if (!work_) StartLease();
  if (frozen_) SendPulls(*frozen_);
}

bool WorkerNode::settled() const {
  const Work& work = *work_;
  if (work.exchange) return work.exchange->idle();
  if (work.moves_rows() || (work.late_puller && !work.late_puller->drained())) return false;
  // A shard may read a push in shared memory for as long as it has a use for it. So even a
  // dropped lease waits for its acknowledgements before the next one writes there.
  if (work.pusher) return work.pusher->done();
  return (work.pulled || work.lost()) && (!trained_ || trained_->drained());
}

bool WorkerNode::StaysOnDevices(const Lease& lease) const {
  // A narrow wire's rounding is part of the job's result, and only the host's path does it.
  if (WireFor(*config(), offer_->precision) != WireFormat::kFp32) return false;
  if (layout_.buckets().size() > 0) return false;
  return hosted_shard_ != 0 && servers_.size() == 1 && servers_[0].id == hosted_shard_ &&
         (lease.kind == LeaseKind::kTrain || lease.kind == LeaseKind::kEvaluate) &&
         !order_.from_export && !pulls_export_;
}

bool WorkerNode::PreparePullers() {
  if (!frozen_) {
    // In async mode, updates would keep changing what is being read.
    trained_.emplace(layout_, layout_.trained(), weights_,
                     config()->cluster.staleness_bound() == 0 ? access_ : WeightsAccess::kCopy);
    frozen_.emplace(layout_, layout_.frozen(), weights_);
    frozen_->Begin({0, std::numeric_limits<int64_t>::max()}, MakeTransfer(), awake());
  }
  if (!frozen_->done()) return false;
  // What the puller holds are the last step's weights, which it would not pull again.
  if (std::exchange(pulls_export_, order_.from_export) != order_.from_export) {
    trained_.emplace(layout_, layout_.trained(), weights_);
  }
  return true;
}

void WorkerNode::StartLease() {
  const std::optional<Lease>& lease = order_.lease;
  if (!offer_ || !lease || lease->term != term_ || servers_.empty() || IsLent(pushed_owner_) ||
      (last_result_ && last_result_->lease == *lease)) {
    return;
  }
  const bool initializes = lease->kind == LeaseKind::kInitialize;
  const bool stays_on_devices = StaysOnDevices(*lease);
  if (initializes) {
    // The owner is about to write all over the weights.
    ForgetWeights();
  } else if (!stays_on_devices && !PreparePullers()) {
    return;
  }
  work_ = std::make_unique<Work>(LeaseResult{*lease}, static_cast<int>(servers_.size()));
  if (stays_on_devices) work_->exchange.emplace(*lease);
  work_->pulled = initializes;
  work_->closed = order_.min_version > lease->newest_version();
  work_->pulled_before = bytes_pulled_;
  work_->pushed_before = bytes_pushed_;
  if (work_->closed) EndLease();
}

std::optional<Lease> WorkerNode::TakeLease() {
  if (!work_ || work_->stage != Stage::kReady) return std::nullopt;
  work_->stage = Stage::kComputing;
  work_->began = now();
  if (reported_transferring_) Report();
  return work_->lease();
}

void WorkerNode::PullWeights(std::vector<FlatRange> unused) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing && !work.pulled);
  if (work.lost()) return;
  work.unpushed = std::move(unused);
  if (work.trains()) work.pull_span.emplace("pulling", work.lease().step, "pulls");
  if (work.exchange) {
    work.exchange->BeginPull(order_.min_version, awake());
  } else {
    trained_->Begin(
        {order_.min_version, work.lease().newest_version(), format(), work.unpushed, work.shards},
        MakeTransfer(), awake());
  }
  Advance();
}

void WorkerNode::ContinueExchange() {
  Work& work = *work_;
  if (work.closed || work.lost()) work.exchange->Cancel();
  if (work.pulled || work.lost()) EndPullSpan();
  if (std::optional<Body> request = work.exchange->TakeDue(awake())) {
    Send(hosted_shard_, *std::move(request));
  }
}

void WorkerNode::ContinuePull() {
  Work& work = *work_;
  if (!work.lost()) {
    SendPulls(*trained_);
    if (!trained_->done()) return;
    work.pulled = true;
  }
  if (trained_) trained_->Cancel();
  EndPullSpan();
}

void WorkerNode::EndPullSpan() {
  Work& work = *work_;
  if (!work.pull_span) return;
  work.pull_span->Count("bytes", static_cast<double>(bytes_pulled_ - work.pulled_before));
  work.pull_span.reset();
}

void WorkerNode::SendPulls(Puller& puller) {
  for (Pull& pull : puller.TakeDue(awake())) {
    const PeerId server = ServerOf(pull.chunk);
    Send(server, std::move(pull));
  }
}

std::optional<int64_t> WorkerNode::WeightsReady(int64_t wanted) {
  Work& work = *work_;
  int64_t ready = std::ssize(weights_);
  if (work.lost()) {
    ready = kLost;
  } else if (!work.pulled) {
    ready = work.exchange ? 0 : trained_->ready_until();
  }
  if (OwnerWaits(ready != kLost && ready < wanted)) return std::nullopt;
  return ready;
}

bool WorkerNode::OwnerWaits(bool waits) {
  Work& work = *work_;
  if (waits) {
    work.waiting_since = work.waiting_since.value_or(now());
    return true;
  }
  work.waited += now() - std::exchange(work.waiting_since, std::nullopt).value_or(now());
  if (reported_transferring_) Report();
  return false;
}

std::optional<Payload> WorkerNode::TakeDeviceWeights() {
  return on_devices() ? work_->exchange->TakeWeights() : std::nullopt;
}

int64_t WorkerNode::oldest_read() const {
  if (on_devices()) return work_->exchange->read_version();
  if (!trained_) return 0;
  return work_ ? std::min(trained_->oldest_read(), work_->oldest_rows_read)
               : trained_->oldest_read();
}

void WorkerNode::SetUnpushed(std::vector<FlatRange> unpushed) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing);
  work.unpushed = std::move(unpushed);
  if (work.pusher) work.pusher->SetUnused(work.unpushed);
}

void WorkerNode::Release(FlatValues values, int64_t begin) {
  CHECK(work_->lease().kind != LeaseKind::kEvaluate && !on_devices());
  CHECK_EQ(std::visit([](auto all) { return all.size(); }, values), weights_.size());
  work_->values = values;
  work_->released_from = begin;
  CheckWeights();
  Advance();
}

void WorkerNode::ContinuePush() {
  Work& work = *work_;
  if (work.closed) return work.pusher.reset();
  // The push waits for the pull to end, because it names the oldest version that was read.
  if (!work.values || !work.pulled) return;
  if (!work.pusher) {
    const bool trains = work.trains();
    if (trains) work.push_span.emplace("pushing", work.lease().step, "pushes");
    work.pusher.emplace(
        layout_, trains ? layout_.trained() : layout_.all(),
        Pusher::Source{work.lease(), trains ? oldest_read() : 0, *work.values, format(),
                       work.unpushed, pushed_owner_, push_segment_, config()->seed},
        MakeTransfer());
  }
  if (work.dropped || work.torn) work.pusher->DropUnsent();
  work.pusher->Release(work.released_from, awake());
  for (Push& push : work.pusher->TakeDue(awake())) {
    const PeerId server = ServerOf(push.chunk);
    bytes_pushed_ += static_cast<int64_t>(push.values.size());
    Send(server, std::move(push));
  }
}

bool WorkerNode::RecordResult(LeaseResult result) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing);
  work.stage = Stage::kFinishing;
  if (work.exchange) work.exchange->TakeWeights();
  if (outcome()) return false;
  result.lease = work.lease();
  work.result = std::move(result);
  if (!work.lost()) {
    work.result.compute_seconds = absl::ToDoubleSeconds(now() - work.began - work.waited);
    if (work.trains()) work.finish_span.emplace("push", work.lease().step, "last pushes");
  }
  return true;
}

void WorkerNode::Finish(LeaseResult result, Payload gradient) {
  CHECK(on_devices() && work_->trains() && work_->pulled);
  if (!RecordResult(std::move(result))) return;
  Work& work = *work_;
  work.push_span.emplace("pushing", work.lease().step, "pushes");
  if (order_.lease == work.lease()) {
    work.exchange->BeginPush(std::move(gradient), pushed_owner_, awake());
  } else {
    gradient = {};  // Advance drops the lease, and may start the next.
  }
  Advance();
}

void WorkerNode::Finish(LeaseResult result, std::optional<FlatValues> values) {
  if (!RecordResult(std::move(result))) return;
  const Work& work = *work_;
  if (values) return Release(*values, 0);
  CHECK(work.lost() || !(work.trains() || work.lease().kind == LeaseKind::kInitialize));
  if (!work.lost()) CheckWeights();
  Advance();
}

// CheckWeights must run after the weights were read, and before anything computed from them is
// sent.
void WorkerNode::CheckWeights() {
  if (!on_devices() && trained_ && !trained_->Intact()) work_->torn = true;
}

void WorkerNode::EndLease() {
  const std::unique_ptr<Work> work = std::move(work_);
  if (work->push_span) {
    work->push_span->Count("bytes", static_cast<double>(bytes_pushed_ - work->pushed_before));
  }
  if (work->dropped) return;
  last_result_ = std::move(work->result);
  // A check is compared with a step's own result, even if that step has been applied since.
  const bool late =
      last_result_->lease.kind == LeaseKind::kCheck ? !work->pulled || work->lost() : work->closed;
  last_result_->abandoned = late || work->torn;
  large_message_sent_at_.reset();
  Report();
}

// Evaluations read the weights as they are, and so score the model that is exported.
WireFormat WorkerNode::format() const {
  const bool as_in_training = work_->trains() || work_->lease().kind == LeaseKind::kCheck;
  return as_in_training ? WireFor(*config(), offer_->precision) : WireFormat::kFp32;
}

Transfer WorkerNode::MakeTransfer() const {
  return {static_cast<int>(servers_.size()), order_.credit_bytes};
}

PeerId WorkerNode::ServerOf(int chunk) const {
  const bool is_of_rows = chunk >= layout_.buckets().end;
  if (pulls_export_ && (layout_.trained().Contains(chunk) || is_of_rows)) return kCoordinator;
  return servers_[ChunkLayout::ShardOf(chunk, static_cast<int>(servers_.size()))].id;
}

}  // namespace shoal::worker
