#include "ps/coordinator/membership.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "ps/coordinator/descriptions.h"

namespace shoal::ps {
namespace {

constexpr absl::Duration kTrainingWorthKeeping = absl::Minutes(1);
// About how long a lost worker's replacement takes to start, and a newcomer to be checked.
constexpr absl::Duration kReplacementTime = absl::Seconds(10);
constexpr absl::Duration kCheckTime = absl::Seconds(2);

std::optional<absl::Duration> StuckTimeout(const ClusterConfig& cluster) {
  if (!cluster.stuck_timeout_s) return std::nullopt;
  return absl::Seconds(*cluster.stuck_timeout_s);
}

// How far rounding alone can move a worker's loss from another's. Other kernels may also round the
// products of a script's own autocast otherwise.
double LossTolerance(const Job& job, const Offer& offer) {
  return offer.precision == Precision::kFp32 && offer.kernels == job.kernels ? 2e-4 : 1e-2;
}

}  // namespace

Membership::Membership(Context& context, Lifecycle& lifecycle)
    : context_(context),
      lifecycle_(lifecycle),
      stuck_watch_(StuckTimeout(context.config().cluster)) {}

void Membership::Add(PeerId id, const Peer& peer) {
  context_.roster.Add(id, peer);
  if (!peer.is_server()) return;
  if (peer.is_hosted()) return context_.messenger.SendOrder(id);
  if (std::ssize(context_.roster.Entries(Role::kServer)) > lifecycle_.resizer().wanted() &&
      !peer.hello.adds_shard) {
    context_.messenger.Log(peer.Name() + " joined as a spare");
  } else if (id != context_.options.first_server) {
    context_.messenger.Log(absl::StrCat(peer.Name(), " joined, at ", peer.shown_address));
  }
  Record();
  context_.messenger.SendOrder(id);
}

void Membership::Admit(PeerId id, Peer& worker, const Offer& offer) {
  worker.hardware = offer.hardware;
  if (offer.manifest.traits.answers_data_checks && context_.config().cluster.check_data &&
      context_.leases.workers() > 0) {
    context_.data_check.Add(id, LossTolerance(*context_.job, offer),
                            /*pulls_rows=*/!offer.manifest.parameters.tables().empty());
    context_.leases.ExpectWorker(context_.awake, kCheckTime);
  } else {
    context_.leases.AddWorker(id);
  }
  ++worker_joins_;
  context_.messenger.Log(absl::StrCat(worker.Name(), " joined: ", offer.hardware));
  Record();
  context_.messenger.SendOrder(id);
}

void Membership::Refuse(PeerId id, const Peer& peer, const absl::Status& reason) {
  const std::string message = absl::StrCat(peer.Name(), " was refused: ", reason.message());
  context_.messenger.Log(message);
  context_.messenger.Send(id, Stop{{reason.code(), message}});
  if (!peer.is_server()) Forget(id, /*failed=*/false);
}

std::optional<Lease> Membership::LeaseOf(PeerId worker) const {
  if (lifecycle_.final_lease() && context_.placement &&
      context_.roster.peers().at(worker).hardware) {
    return lifecycle_.final_lease();
  }
  const DataCheck& check = context_.data_check;
  return check.Has(worker) ? check.LeaseOf(worker) : context_.leases.LeaseOf(worker);
}

bool Membership::TakeResult(PeerId id, Peer& worker, const LeaseResult& result) {
  if (!context_.job || result.lease != LeaseOf(id)) return false;
  const ParameterList& parameters = context_.job->manifest.parameters;
  const int64_t numbered = std::ssize(parameters.tensors()) + std::ssize(parameters.tables());
  if (!result.unused_tensors.empty() && result.unused_tensors.back() >= numbered) return false;
  if (result.lease == lifecycle_.final_lease()) {
    if (!result.abandoned) worker.collected = result.lease;
    return true;
  }
  worker.lease_at_shard_loss.reset();
  failures_across_terms_.erase(failures_across_terms_.begin(),
                               failures_across_terms_.lower_bound(context_.step()));
  stuck_watch_.OnResult(id, result);
  context_.leases.Finish(id, result, context_.awake);
  context_.data_check.OnResult(id, result, context_.awake);
  for (const auto& [newcomer, verdict] : context_.data_check.TakeVerdicts()) {
    if (verdict.ok()) {
      context_.leases.AddWorker(newcomer, /*warm=*/true);
      if (context_.data_check.size() > 0) context_.leases.ExpectWorker(context_.awake, kCheckTime);
    } else {
      OnOtherData(newcomer, verdict);
    }
  }
  return true;
}

void Membership::TakeReport(PeerId id, Peer& server, const ShardReport& report) {
  const bool is_first = server.report.sequence == 0;
  context_.roster.TakeReport(id, report);
  server.term = context_.term;
  if (is_first && server.report.sequence > 0) lifecycle_.resizer().OnServerJoined(server);
  if (server.report.leaving) lifecycle_.resizer().OnServerLeaves(id);
}

void Membership::OnOtherData(PeerId id, const absl::Status& verdict) {
  const Peer& worker = *context_.roster.Find(id);
  if (!worker.hello.supervised) {
    Refuse(id, worker, verdict);
    return Record();
  }
  // The job's own command gives its workers different data, so nothing shows whose is right. The
  // first few steps are better trained again, once that is mended, than resumed.
  const absl::Status outcome(verdict.code(), absl::StrCat(worker.Name(), ": ", verdict.message()));
  const bool keep = absl::Seconds(context_.last_commit.position.seconds) > kTrainingWorthKeeping;
  return keep ? context_.Conclude(outcome) : lifecycle_.Abort(outcome);
}

void Membership::OnGoodbye(PeerId id, const Goodbye& goodbye) {
  const auto& [reason, departure] = goodbye;
  // Once a worker has read the job's files, another's failure to is its own. So is the fault of a
  // script that has not been shown to be the job's.
  const bool is_first = !context_.job_is_offered;
  const bool job_is_at_fault =
      (departure == Departure::kBadJobFiles && is_first) ||
      (departure == Departure::kRefusedScript && (is_first || context_.leases.Has(id)));
  if (job_is_at_fault && !reason.ok()) context_.Conclude(reason);
  // Nobody can start the first server's shard again but with the whole process.
  if (id == context_.options.first_server && !reason.ok()) {
    context_.Conclude(
        absl::UnavailableError(absl::StrCat("the first server failed: ", reason.message())));
  }
  if (departure != Departure::kLeftLoop) {
    if (reason.ok() && context_.roster.Find(id)->is_server()) {
      lifecycle_.resizer().OnServerLeaves(id);
    }
    if (reason.ok()) return Remove(id, "left");
    return Remove(id, absl::StrCat("failed: ", reason.message()),
                  absl::IsResourceExhausted(reason) ? Blame::kLeaseSize : Blame::kLease);
  }
  Remove(id, "left its loop");
  if (context_.leases.workers() > 0) return;
  context_.Conclude(absl::AbortedError(absl::StrCat(
      "the script left its loop after step ", context_.step(),
      ", before the job's end, so there is a checkpoint but no model; to end early, call "
      "job.stop() and let the loop end by itself, rather than break, return or exit")));
}

void Membership::OnConnectionLost(PeerId id) {
  const Peer* lost = context_.roster.Find(id);
  const bool is_worker = lost != nullptr && !lost->is_server();
  Remove(id, "is gone", Blame::kLease);
  if (is_worker) last_worker_was_lost_ = true;
}

double Membership::SilenceTimeout(const Peer& peer) const {
  const ClusterConfig& cluster = context_.config().cluster;
  if (!peer.is_hosted()) {
    return peer.is_server() ? cluster.server_timeout_s : cluster.worker_timeout_s;
  }
  // A frozen process is given up as a whole, once its worker is. While the worker is heard from,
  // the server may only be waiting for its GPU.
  return context_.roster.WorkerOf(peer) == nullptr
             ? cluster.worker_timeout_s
             : std::max(cluster.server_timeout_s, cluster.worker_timeout_s);
}

void Membership::RemoveSilent() {
  std::vector<std::pair<PeerId, double>> silent;
  for (const auto& [id, peer] : context_.roster.peers()) {
    const double timeout = SilenceTimeout(peer);
    if (context_.awake - peer.last_heard > absl::Seconds(timeout)) silent.emplace_back(id, timeout);
  }
  for (const auto& [id, timeout] : silent) {
    Remove(id, absl::StrCat("was silent for ", timeout, " s"));
  }
}

void Membership::RemoveStuck() {
  if (context_.conclusion) return;
  const std::optional<Lease>& final_lease = lifecycle_.final_lease();
  const bool done = final_lease && !context_.roster.Collectors(*final_lease).empty();
  std::vector<std::pair<PeerId, std::string>> stuck;
  for (const auto& [id, peer] : context_.roster.peers()) {
    if (peer.is_server()) continue;
    std::optional<Lease> lease = LeaseOf(id);
    if (peer.transferring || lease == peer.collected) lease.reset();
    if (const auto time = stuck_watch_.Review(id, lease, done, context_.awake)) {
      stuck.emplace_back(id,
                         absl::StrCat("was ended, since it was stuck in ",
                                      DescribeRound(context_.leases.LeaseOf(id).value_or(*lease)),
                                      " for at least ", absl::ToInt64Seconds(*time),
                                      " s (cluster.stuck_timeout_s)"));
    }
  }
  for (const auto& [id, what_happened] : stuck) {
    context_.messenger.Send(
        id, Stop{.outcome = absl::DeadlineExceededError("this worker " + what_happened),
                 .stuck = true});
    Remove(id, what_happened, Blame::kLease);
  }
}

void Membership::Remove(PeerId id, const std::string& what_happened, Blame blame) {
  const Peer* peer = context_.roster.Find(id);
  if (peer == nullptr) return;
  const bool has_slot = context_.placement && context_.placement->SlotOf(id) >= 0;
  // The worker's own line tells of a spare in its process.
  const bool worth_a_line = !peer->is_hosted() || has_slot;
  if (worth_a_line && (!context_.conclusion || (peer->is_server() && !lifecycle_.ended()))) {
    context_.messenger.Log(absl::StrCat(peer->Name(), " ", what_happened));
  }
  if (!peer->is_server()) last_worker_was_lost_ = false;
  if (has_slot) lifecycle_.resizer().OnServerLost(id);
  // A worker and the server that it hosts may go in either order.
  if (has_slot && context_.roster.WorkerOf(*peer) != nullptr) {
    Peer& worker = *context_.roster.Find(peer->hello.hosted_by);
    worker.lease_at_shard_loss = WorkAtHand(peer->hello.hosted_by, worker);
  }
  const bool holds_shard =
      !peer->is_server() && context_.roster.SlotHostedBy(id, context_.placement) >= 0;
  const std::optional<Lease> shard_work =
      holds_shard ? WorkAtHand(id, *peer) : peer->lease_at_shard_loss;
  if (blame != Blame::kNone && !peer->is_server()) {
    context_.leases.ExpectWorker(context_.awake, kReplacementTime);
  }
  auto suspect = Forget(id, blame != Blame::kNone && !peer->transferring);
  if (blame != Blame::kNone) suspect = CountAcrossTerms(suspect, shard_work);
  lifecycle_.OnMemberLost(id);
  if (context_.conclusion) return;
  Record();
  if (!suspect || suspect->failures < context_.config().cluster.max_lease_failures) return;
  const std::string cause = "a worker " + what_happened;
  context_.recorder.OnLeaseFailures(cause);
  // Without memory the samples are beside the point, and would bury the worker's advice.
  const std::string place = blame == Blame::kLeaseSize || suspect->lease.size() == 0
                                ? DescribeRound(suspect->lease)
                                : DescribeSamples(*context_.job, suspect->lease);
  context_.Conclude(
      absl::AbortedError(absl::StrCat(cause, "; ", Counted(suspect->failures, "worker"),
                                      " died on ", place, " (cluster.max_lease_failures)")));
}

Lease Membership::WorkAtHand(PeerId id, const Peer& worker) const {
  const std::optional<Lease> lease = context_.leases.LeaseOf(id);
  if (lease && !worker.transferring) return *lease;
  return {.kind = LeaseKind::kTrain, .step = context_.step() + 1};
}

std::optional<LeaseTable::Suspect> Membership::CountAcrossTerms(
    std::optional<LeaseTable::Suspect> suspect, const std::optional<Lease>& shard_work) {
  if (!suspect && !shard_work) return std::nullopt;
  if (!suspect) suspect = {*shard_work, 1};
  const int64_t round = suspect->lease.newest_version();
  if (shard_work || failures_across_terms_.contains(round)) {
    int& failures = failures_across_terms_[round];
    suspect->failures = failures = std::max(failures + 1, suspect->failures);
  }
  return suspect;
}

std::optional<LeaseTable::Suspect> Membership::Forget(PeerId id, bool failed) {
  LeaseTable& leases = context_.leases;
  DataCheck& check = context_.data_check;
  std::optional<LeaseTable::Suspect> suspect = leases.RemoveWorker(id, failed);
  check.Remove(id);
  stuck_watch_.Remove(id);
  context_.roster.Remove(id);
  // With nobody left to compare with, a newcomer stands for the job as the first worker did.
  if (leases.workers() == 0 && check.size() > 0) {
    leases.AddWorker(check.first());
    check.Remove(check.first());
  }
  return suspect;
}

void Membership::Record() {
  const Roster& roster = context_.roster;
  context_.recorder.OnMembers(roster.Entries(Role::kServer), roster.Entries(Role::kWorker));
}

}  // namespace shoal::ps
