#include "ps/coordinator/coordinator.h"

#include <algorithm>
#include <vector>

#include "ps/coordinator/status.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {
namespace {

constexpr int kMostStopRequesters = 1024;
// A busy coordinator ticks before each message, but nothing that waits for time needs it that
// often.
constexpr absl::Duration kShortestTick = absl::Milliseconds(1);
// A dead worker's closed connection shows only when an order is sent to it. A job with fewer
// workers than this can afford to find out as early as possible.
constexpr size_t kManyWorkers = 32;
// What all workers together may have under way with a server.
constexpr int64_t kServerCreditBytes = 32 << 20;
// A thread encrypts one chunk at a time, so a worker needs a chunk under way for each thread.
constexpr int64_t kEncryptedCreditBytes = 16 << 20;

// A gradient in shared memory fills no queue, so its worker may use its whole share. The more
// chunks reach a server together, the more threads can add them.
int64_t CreditOf(const Context& context, const Peer& worker, const Lease& lease, int workers) {
  const int64_t share = kServerCreditBytes / workers;
  const bool in_place = context.options.shares_memory && lease.kind == LeaseKind::kTrain &&
                        worker.hello.host == context.options.access.machine &&
                        context.config().cluster.wire == WireFormat::kFp32;
  if (in_place) return share;
  const bool encrypted = context.options.access.security == Security::kEncrypted;
  return std::min(encrypted ? kEncryptedCreditBytes : kPeerCreditBytes, share);
}

}  // namespace

Coordinator::Coordinator(Config config, CoordinatorOptions options, Recorder& recorder,
                         Archive& archive)
    : Node(kCoordinator),
      context_{std::move(config), std::move(options), *this, recorder, archive} {
  job_ = context_.options.terms.job;
}

// Every Tick comes here first, so the parts always have the node's time.
void Coordinator::ShareTime() {
  context_.now = now();
  context_.awake = awake();
}

void Coordinator::OnTick() {
  ShareTime();
  if (awake() < next_advance_) return;
  next_advance_ = awake() + kShortestTick;
  Advance();
}

void Coordinator::Advance() {
  lifecycle_.Advance();
  if (!lifecycle_.ended()) return;
  const absl::Status& outcome = *context_.conclusion;
  if (!ended_at_) {
    ended_at_ = awake();
    if (lifecycle_.final_lease() && outcome.ok()) {
      const std::vector<PeerId> collectors = context_.roster.Collectors(*lifecycle_.final_lease());
      if (!collectors.empty()) elected_ = collectors.front();
    }
    SendAllOrders();
    for (const PeerId id : stop_requesters_) Send(id, Stop{outcome});
  }
  if (context_.roster.peers().empty() || awake() - *ended_at_ > kEndGrace) End(outcome);
}

void Coordinator::OnHeartbeat() {
  ShareTime();
  Advance();
  admission_.EndProbes();
  // Each check sees the roster as the one before has left it, and the orders show the result.
  membership_.RemoveSilent();
  waits_.CheckVacancy();
  membership_.RemoveStuck();
  waits_.ReportLongActivity();
  waits_.ReportLongWait();
  RepeatOrders();
  if (const TableMetrics metrics = MeasureTables(context_); !metrics.shards.empty()) {
    context_.recorder.OnTables(metrics);
  }
}

void Coordinator::PeerLost(PeerId peer) {
  membership_.OnConnectionLost(peer);
  Advance();
}

void Coordinator::OnMessage(const Message& message) {
  const PeerId id = message.from;
  // A message that was meant for an earlier job at this address may still be delivered.
  const bool of_this_job = message.job == 0 || message.job == job_;
  const auto* stop = std::get_if<StopRequest>(&message.body);
  if (stop != nullptr && of_this_job) OnStopRequest(id, *stop);
  const auto* scale = std::get_if<ScaleRequest>(&message.body);
  if (scale != nullptr && of_this_job) {
    lifecycle_.OnScaleRequest(scale->servers);
    Advance();
  }
  if (stop != nullptr || scale != nullptr || std::holds_alternative<StatusRequest>(message.body)) {
    return Send(id, StatusReply{StatusJson(context_, lifecycle_, membership_, waits_)});
  }
  Peer* const peer = context_.roster.Find(id);
  if (std::holds_alternative<Goodbye>(message.body) && peer == nullptr) return;
  const auto* hello = std::get_if<Hello>(&message.body);
  if (!of_this_job) {
    Send(id, Stop{absl::AbortedError("another run has taken over the coordinator's address")});
  } else if (peer == nullptr && lifecycle_.resizer().WasReleased(id)) {
    Dismiss(id);
  } else if (hello != nullptr && lifecycle_.ended()) {
    SendOrder(id);
  } else if (hello != nullptr) {
    admission_.OnHello(id, *hello);
  } else if (peer != nullptr) {
    peer->last_heard = awake();
    const auto* report = peer->is_server() ? nullptr : std::get_if<WorkerReport>(&message.body);
    if (report == nullptr) {
      OnMemberMessage(id, *peer, message);
    } else if (!OnWorkerReport(id, *peer, *report)) {
      return;
    }
  } else {
    Send(id, Rejoin{});
  }
  Advance();
}

void Coordinator::OnStopRequest(PeerId id, const StopRequest& request) {
  if (std::ssize(stop_requesters_) < kMostStopRequesters) stop_requesters_.insert(id);
  if (lifecycle_.ended()) return Send(id, Stop{*context_.conclusion});
  if (context_.conclusion || (request.finish && lifecycle_.finishing())) return;
  Log(request.finish ? "asked to finish now" : "asked to stop");
  return request.finish ? lifecycle_.FinishEarly() : Interrupt();
}

bool Coordinator::OnWorkerReport(PeerId id, Peer& worker, const WorkerReport& report) {
  if (lifecycle_.ended()) return false;
  worker.term = std::max(worker.term, report.placement_term);
  worker.transferring = report.transferring;
  if (!report.last_result || !membership_.TakeResult(id, worker, *report.last_result)) return false;
  waits_.OnLeaseFinished();
  return true;
}

void Coordinator::OnMemberMessage(PeerId id, Peer& peer, const Message& message) {
  if (const auto* goodbye = std::get_if<Goodbye>(&message.body)) {
    membership_.OnGoodbye(id, *goodbye);
  } else if (lifecycle_.ended() || (peer.is_server() && message.term != term_)) {
    return;
  } else if (const auto* inquiry = std::get_if<Inquiry>(&message.body)) {
    // A worker's order is the answer to its offer or result, and so must come first.
    if (!peer.is_server()) SendOrder(id);
    Send(id, InquiryReply{inquiry->chunk, inquiry->serial});
  } else if (!peer.is_server()) {
    if (const auto* offer = std::get_if<Offer>(&message.body)) {
      admission_.OnOffer(id, peer, *offer);
    } else if (const auto* pull = std::get_if<Pull>(&message.body)) {
      lifecycle_.OnPull(id, *pull);
    }
  } else if (const auto* report = std::get_if<ShardReport>(&message.body)) {
    membership_.TakeReport(id, peer, *report);
  } else {
    lifecycle_.OnTransfer(message);
  }
}

void Coordinator::Dismiss(PeerId server) {
  if (lifecycle_.resizer().WasReleased(server)) {
    Send(server, Stop{.released = true});
    return membership_.Remove(server, "was released");
  }
  Send(server, Stop{absl::CancelledError("the job has let this server go")});
  membership_.Remove(server, "left");
}

void Coordinator::EnterTerm(uint64_t term) {
  context_.term = term_ = term;
  SendAllOrders();
}

void Coordinator::SendAllOrders() {
  for (const auto& [id, peer] : context_.roster.peers()) SendOrder(id);
}

// Among many workers, one that has had an order since the last heartbeat does without this one's.
void Coordinator::RepeatOrders() {
  const bool spares = context_.roster.workers() >= kManyWorkers;
  for (const auto& [id, peer] : context_.roster.peers()) {
    if (!spares || !peer.ordered) SendOrder(id);
    context_.roster.Find(id)->ordered = false;
  }
}

void Coordinator::SendOrder(PeerId member) {
  if (lifecycle_.ended()) return Send(member, Stop{*context_.conclusion, member == elected_});
  const Roster& roster = context_.roster;
  Peer& peer = *context_.roster.Find(member);
  const std::optional<Placement>& placement = context_.placement;
  if (!peer.is_server()) {
    peer.ordered = true;
    WorkerOrder order{++order_sequence_, peer.hardware.has_value(), membership_.LeaseOf(member)};
    if (order.lease) {
      const int workers = context_.leases.workers() + context_.data_check.size();
      order.from_export = order.lease->kind == LeaseKind::kCollect && context_.recorder.HasBest();
      order.min_version = context_.step();
      order.credit_bytes = CreditOf(context_, peer, *order.lease, workers);
      if (peer.term != term_) order.servers = roster.Endpoints(placement->slots);
    }
    Send(member, std::move(order));
  } else if (!placement) {
    Send(member, ShardOrder{++order_sequence_});
  } else if (peer.report.placed_term == term_) {
    ShardOrder order{++order_sequence_, context_.last_commit, lifecycle_.checkpoints().hold(),
                     lifecycle_.proposal()};
    order.live = lifecycle_.live();
    order.save_token = lifecycle_.checkpoints().TokenFor(member);
    Send(member, std::move(order));
  } else {
    Send(member, SetupOf(member));
  }
}

ShardSetup Coordinator::SetupOf(PeerId server) const {
  const Placement& placement = *context_.placement;
  const int slot = placement.SlotOf(server);
  ShardSetup setup{context_.job->manifest.parameters, slot,
                   context_.roster.Endpoints(placement.slots), placement.start};
  setup.from_former = std::ranges::count(placement.from_former, server) > 0;
  setup.hands_over = std::ranges::count(placement.handing_over, server) > 0;
  if (slot < 0) return setup;
  setup.sources = placement.sources[slot];
  setup.checkpoint_fingerprint = context_.archive.OpenedFingerprint();
  if (placement.moves) setup.givers = context_.roster.Endpoints(placement.holders);
  return setup;
}

}  // namespace shoal::ps
