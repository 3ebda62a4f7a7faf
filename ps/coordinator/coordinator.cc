#include "ps/coordinator/coordinator.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/process/address.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "ps/coordinator/model_difference.h"

namespace shoal::ps {
namespace {

// How long an ended job waits for its members to leave.
constexpr absl::Duration kEndGrace = absl::Seconds(3);
// A script joins only once it has imported PyTorch and made its model.
constexpr absl::Duration kScriptStartTime = absl::Minutes(10);
constexpr absl::Duration kFirstReminder = absl::Seconds(1);
constexpr absl::Duration kReminderInterval = absl::Minutes(1);
// A wait for members is reported after this long, or after a few of the usual steps.
constexpr absl::Duration kFirstWaitReport = absl::Seconds(15);
constexpr int kStepsBeforeWaitReport = 5;
constexpr size_t kMostAwaitedNamed = 8;
constexpr int kMostStopRequesters = 1024;
constexpr absl::Duration kTrainingWorthKeeping = absl::Minutes(1);
// What all workers together may have under way with a server.
constexpr int64_t kServerCreditBytes = 32 << 20;

constexpr absl::Duration kAddressTestTime = absl::Seconds(10);

// Messages to the server itself go back along its own connection, so its address gets another id.
PeerId TestRoute(PeerId server) { return ~server; }

std::string ShownAddress(const std::string& advertised, const std::string& coordinator_host) {
  const absl::StatusOr<Address> address = Address::Parse(advertised);
  if (!address.ok() || !address->IsWildcard()) return advertised;
  return Address{coordinator_host, address->port}.ToString();
}

std::optional<absl::Duration> StuckTimeout(const ClusterConfig& cluster) {
  if (!cluster.stuck_timeout_s) return std::nullopt;
  return absl::Seconds(*cluster.stuck_timeout_s);
}

Director::Options DirectorOptions(const Config& config, const Coordinator::Options& options) {
  return {.terms = options.terms,
          .survivors = options.takes_over && config.cluster.replicas > 1,
          .goes_past_stop = !options.allowed_changes.empty(),
          .earlier_ending = options.earlier_ending,
          .disk_timeout = absl::Seconds(config.cluster.wait_timeout_s)};
}

// How far rounding alone can move a worker's loss from another's. Other kernels may also round the
// products of a script's own autocast otherwise.
double LossTolerance(const Job& job, const Offer& offer) {
  return offer.precision == Precision::kFp32 && offer.kernels == job.kernels ? 2e-4 : 1e-2;
}

}  // namespace

Coordinator::Coordinator(Config config, Options options, Recorder& recorder, Archive& archive)
    : Node(kCoordinator),
      given_config_(std::move(config)),
      options_(std::move(options)),
      recorder_(recorder),
      roster_(options_.first_server),
      leases_({.open_steps = given_config_.cluster.staleness_bound() + 1}),
      stuck_watch_(StuckTimeout(given_config_.cluster)),
      director_({*this, roster_, leases_, data_check_, recorder, archive}, resolved_,
                DirectorOptions(given_config_, options_)) {
  job_ = options_.terms.job;
  if (!options_.earlier_manifest) return;
  // Enough to recover and to save, even while no worker is there.
  absl::StatusOr<Job> job =
      Job::Resolve(given_config_, {*options_.earlier_manifest, given_config_.cluster.device});
  if (job.ok()) resolved_ = *std::move(job);
}

void Coordinator::Advance() {
  director_.Advance(now(), awake());
  if (!ended()) return;
  if (!ended_at_) {
    ended_at_ = awake();
    if (director_.final_lease() && director_.conclusion()->ok()) {
      const std::vector<PeerId> collectors = roster_.Collectors(*director_.final_lease());
      if (!collectors.empty()) elected_ = collectors.front();
    }
    for (const auto& [id, peer] : roster_.peers()) Instruct(id);
    for (const PeerId id : stop_requesters_) Send(id, Stop{*director_.conclusion()});
  }
  if (roster_.peers().empty() || awake() - *ended_at_ > kEndGrace) End(*director_.conclusion());
}

void Coordinator::OnMessage(const Message& message) {
  const PeerId id = message.from;
  const auto* stop = std::get_if<StopRequest>(&message.body);
  // A request that was meant for an earlier job at this address may still be delivered.
  if (stop != nullptr && (message.job == 0 || message.job == job_)) {
    if (std::ssize(stop_requesters_) < kMostStopRequesters) stop_requesters_.insert(id);
    OnStopRequest(*stop);
    if (ended()) Send(id, Stop{*director_.conclusion()});
  }
  if (stop != nullptr || std::holds_alternative<StatusRequest>(message.body)) {
    return Send(id, StatusReply{StatusJson(View())});
  }
  if (std::holds_alternative<Goodbye>(message.body) && !roster_.Find(id)) return;
  if (message.job != 0 && message.job != job_) {
    Send(id, Stop{absl::AbortedError("another run has taken over the coordinator's address")});
  } else if (const auto* hello = std::get_if<Hello>(&message.body)) {
    Greet(id, *hello);
  } else if (Peer* peer = roster_.Find(id)) {
    peer->last_heard = awake();
    Hear(id, *peer, message);
  } else {
    Send(id, Rejoin{});
  }
  Advance();
}

void Coordinator::OnStopRequest(const StopRequest& request) {
  if (director_.conclusion() || (request.finish && director_.finishing())) return;
  Log(request.finish ? "asked to finish now" : "asked to stop");
  if (!request.finish) return Interrupt();
  director_.FinishEarly();
}

void Coordinator::Greet(PeerId id, const Hello& hello) {
  if (ended()) return Send(id, Stop{*director_.conclusion(), id == elected_});
  Peer peer{hello, awake()};
  peer.shown_address = ShownAddress(hello.address, options_.advertised_host);
  if (hello.version != options_.version) {
    // A process keeps its version, and leases and slots may rest on this member.
    if (roster_.Find(id) != nullptr) return;
    return Refuse(id, peer,
                  absl::InvalidArgumentError(absl::StrCat(
                      "it is Shoal ", hello.version, ", and the job runs ", options_.version)));
  }
  if (!welcome_) {
    welcome_ = {ConfigYaml(config()), config().origins, config().purpose, options_.access};
  }
  Send(id, *welcome_);
  if (roster_.Find(id) != nullptr || (peer.is_server() && hello.address.empty())) return;
  if (peer.is_server() && hello.unproven) return TestAddress(id, peer);
  roster_.Add(id, peer);
  if (!peer.is_server()) return;
  if (std::ssize(roster_.servers()) > config().cluster.servers) {
    Log(peer.Name() + " joined as a spare");
  } else if (id != options_.first_server) {
    Log(absl::StrCat(peer.Name(), " joined, at ", peer.shown_address));
  }
  RecordMembers();
  Instruct(id);
}

void Coordinator::TestAddress(PeerId id, const Peer& server) {
  const absl::Duration began = address_tests_.try_emplace(id, awake()).first->second;
  if (awake() - began <= kAddressTestTime) {
    routes_[TestRoute(id)] = server.hello.address;
    return Send(TestRoute(id), Probe{id});
  }
  const absl::Status unreachable = absl::UnavailableError(
      absl::StrCat("the coordinator cannot reach it at ", server.shown_address,
                   "; give it --advertise, set cluster.interface, or open that port"));
  if (id != options_.first_server) return Refuse(id, server, unreachable);
  director_.Conclude(
      absl::UnavailableError(absl::StrCat("the first server's shard: ", unreachable.message())));
}

void Coordinator::OnGoodbye(PeerId id, const Goodbye& goodbye) {
  const absl::Status& reason = goodbye.reason;
  const Departure departure = goodbye.departure;
  // Once a worker has read the job's files, another's failure to is its own. So is the fault of a
  // script that has not been shown to be the job's.
  const bool job_is_at_fault =
      (departure == Departure::kBadJobFiles && !offered_) ||
      (departure == Departure::kRefusedScript && (!offered_ || leases_.Has(id)));
  if (job_is_at_fault && !reason.ok()) director_.Conclude(reason);
  // Nobody can start the first server's shard again but with the whole process.
  if (id == options_.first_server && !reason.ok()) {
    director_.Conclude(
        absl::UnavailableError(absl::StrCat("the first server failed: ", reason.message())));
  }
  if (departure != Departure::kLeftLoop) {
    return Remove(id, reason.ok() ? "left" : absl::StrCat("failed: ", reason.message()),
                  !reason.ok(), absl::IsResourceExhausted(reason));
  }
  Remove(id, "left its loop", /*failed=*/false);
  if (leases_.workers() > 0) return;
  director_.Conclude(absl::AbortedError(absl::StrCat(
      "the script left its loop after step ", director_.last_commit().position.step,
      ", before the job's end, so there is a checkpoint but no model; to end early, call "
      "job.stop() and let the loop end by itself, rather than break, return or exit")));
}

void Coordinator::Hear(PeerId id, Peer& peer, const Message& message) {
  if (const auto* goodbye = std::get_if<Goodbye>(&message.body)) {
    OnGoodbye(id, *goodbye);
  } else if (ended() || (peer.is_server() && message.term != term_)) {
    return;
  } else if (const auto* inquiry = std::get_if<Inquiry>(&message.body)) {
    // A worker's order is the answer to its offer or result, and so must come first.
    if (!peer.is_server()) Instruct(id);
    Send(id, InquiryReply{inquiry->chunk, inquiry->serial});
  } else if (!peer.is_server()) {
    if (const auto* offer = std::get_if<Offer>(&message.body)) {
      Admit(id, peer, *offer);
    } else if (const auto* report = std::get_if<WorkerReport>(&message.body)) {
      peer.term = std::max(peer.term, report->placement_term);
      peer.transferring = report->transferring;
      if (report->last_result) TakeResult(id, peer, *report->last_result);
    } else if (const auto* pull = std::get_if<Pull>(&message.body)) {
      director_.OnPull(id, *pull);
    }
  } else if (const auto* report = std::get_if<ShardReport>(&message.body)) {
    if (report->sequence > peer.report.sequence) peer.report = *report;
    peer.term = term_;
  } else {
    director_.OnTransfer(message);
  }
}

void Coordinator::TakeResult(PeerId id, Peer& worker, const LeaseResult& result) {
  if (!resolved_ || result.lease != LeaseOf(id) ||
      (!result.unused_tensors.empty() &&
       result.unused_tensors.back() >= std::ssize(resolved_->manifest.parameters.tensors()))) {
    return;
  }
  progressed_at_ = awake();
  if (result.lease == director_.final_lease()) {
    if (!result.abandoned) worker.collected = result.lease;
    return;
  }
  stuck_watch_.OnResult(id, result);
  leases_.Finish(id, result, awake());
  data_check_.OnResult(id, result, awake());
  for (const auto& [newcomer, verdict] : data_check_.TakeVerdicts()) {
    if (verdict.ok()) {
      leases_.AddWorker(newcomer, /*warm=*/true);
    } else {
      OnOtherData(newcomer, verdict);
    }
  }
}

void Coordinator::OnOtherData(PeerId id, const absl::Status& verdict) {
  const Peer& worker = *roster_.Find(id);
  if (!worker.hello.supervised) {
    Refuse(id, worker, verdict);
    return RecordMembers();
  }
  // The job's own command gives its workers different data, so nothing shows whose is right. The
  // first few steps are better trained again, once that is mended, than resumed.
  const double trained_seconds = director_.last_commit().position.seconds;
  director_.Conclude({verdict.code(), absl::StrCat(worker.Name(), ": ", verdict.message())},
                     /*checkpoint=*/absl::Seconds(trained_seconds) > kTrainingWorthKeeping);
}

absl::Status Coordinator::Resolve(Offer first) {
  // The defaults of weight decay may have changed since the release with which the run began.
  if (const std::optional<Manifest>& earlier = options_.earlier_manifest;
      earlier && !FirstDifference(earlier->parameters, first.manifest.parameters)) {
    first.manifest.parameters = earlier->parameters;
  }
  ASSIGN_OR_RETURN(Job job, Job::Resolve(given_config_, first));
  if (options_.earlier_manifest) {
    RETURN_IF_ERROR(job.CheckContinues(*options_.earlier_manifest, options_.allowed_changes));
  }
  RETURN_IF_ERROR(recorder_.OnResolved(job.config, job.manifest, job.plan.total_steps()));
  resolved_ = std::move(job);
  offered_ = true;
  leases_.set_grain(resolved_->lease_grain());
  welcome_.reset();
  for (const std::string& note : first.notes) Log(note);
  for (std::string& note : resolved_->Description()) Log(std::move(note));
  return absl::OkStatus();
}

void Coordinator::Admit(PeerId id, Peer& worker, const Offer& offer) {
  if (worker.hardware || director_.conclusion()) return;
  // After a failure that may pass, the worker offers again.
  if (!offered_ && !director_.Check(Resolve(offer))) return;
  if (const absl::Status fits = resolved_->Check(offer); !fits.ok()) {
    return Refuse(id, worker, fits);
  }
  worker.hardware = offer.hardware;
  if (offer.manifest.traits.answers_data_checks && config().cluster.check_data &&
      leases_.workers() > 0) {
    data_check_.Add(id, LossTolerance(*resolved_, offer));
  } else {
    leases_.AddWorker(id);
  }
  ++worker_joins_;
  Log(absl::StrCat(worker.Name(), " joined: ", offer.hardware));
  RecordMembers();
  Instruct(id);
}

void Coordinator::Refuse(PeerId id, const Peer& peer, const absl::Status& reason) {
  const std::string message = absl::StrCat(peer.Name(), " was refused: ", reason.message());
  Log(message);
  Send(id, Stop{{reason.code(), message}});
  if (!peer.is_server()) Forget(id, /*failed=*/false);
}

std::optional<LeaseTable::Suspect> Coordinator::Forget(PeerId id, bool failed) {
  const std::optional<LeaseTable::Suspect> suspect = leases_.RemoveWorker(id, failed);
  data_check_.Remove(id);
  stuck_watch_.Remove(id);
  roster_.Remove(id);
  // With nobody left to compare with, a newcomer stands for the job as the first worker did.
  if (leases_.workers() == 0 && data_check_.size() > 0) {
    leases_.AddWorker(data_check_.first());
    data_check_.Remove(data_check_.first());
  }
  return suspect;
}

void Coordinator::Dismiss(PeerId server) {
  Send(server, Stop{absl::CancelledError("the job has let this server go")});
  Remove(server, "left", /*failed=*/false);
}

void Coordinator::PeerLost(PeerId peer) {
  const Peer* lost = roster_.Find(peer);
  const bool is_worker = lost != nullptr && !lost->is_server();
  Remove(peer, "is gone", /*failed=*/true);
  if (is_worker) last_worker_was_lost_ = true;
  Advance();
}

void Coordinator::Remove(PeerId id, const std::string& what_happened, bool failed,
                         bool out_of_memory) {
  const Peer* peer = roster_.Find(id);
  if (peer == nullptr) return;
  if (!director_.conclusion() || (peer->is_server() && !ended())) {
    Log(absl::StrCat(peer->Name(), " ", what_happened));
  }
  if (!peer->is_server()) last_worker_was_lost_ = false;
  const auto suspect = Forget(id, failed && !peer->transferring);
  director_.OnServerLost(id);
  if (director_.conclusion()) return;
  RecordMembers();
  if (!suspect || suspect->failures < config().cluster.max_lease_failures) return;
  recorder_.OnLeaseFailures("a worker " + what_happened);
  // Without memory the samples are beside the point, and would bury the advice.
  director_.Conclude(absl::AbortedError(absl::StrCat(
      "a worker ", what_happened, "; ", Counted(suspect->failures, "worker"), " died on ",
      out_of_memory ? Job::Summary(suspect->lease) : resolved_->Describe(suspect->lease),
      " (cluster.max_lease_failures)")));
}

void Coordinator::RecordMembers() {
  recorder_.OnMembers(roster_.Entries(Role::kServer), roster_.Entries(Role::kWorker));
}

void Coordinator::Interrupt() { director_.Conclude(absl::CancelledError("stopped")); }

void Coordinator::OnHeartbeat() {
  Advance();
  CheckDeadlines();
  EndStuckWorkers();
  ReportLongWait();
  for (const auto& [id, peer] : roster_.peers()) Instruct(id);
}

std::string Coordinator::Vacancy() const {
  const int64_t servers = std::ssize(roster_.servers());
  if (director_.conclusion()) return "";
  if (const int64_t missing = config().cluster.servers - servers; missing > 0) {
    return Counted(missing, "more server") + " to join";
  }
  const bool needs_none =
      director_.phase() == Director::Phase::kExporting && !director_.final_lease();
  if (leases_.workers() > 0 || needs_none) return "";
  return std::ssize(roster_.peers()) > servers ? "a worker to read the model and the data"
                                               : "a worker to join";
}

void Coordinator::CheckDeadlines() {
  std::erase_if(address_tests_, [this](const auto& test) {
    const auto [server, began] = test;
    const bool over = roster_.Find(server) != nullptr || awake() - began > 2 * kAddressTestTime;
    if (over) routes_.erase(TestRoute(server));
    return over;
  });
  const ClusterConfig& cluster = config().cluster;
  std::vector<std::pair<PeerId, double>> silent;
  for (const auto& [id, peer] : roster_.peers()) {
    const double timeout = peer.is_server() ? cluster.server_timeout_s : cluster.worker_timeout_s;
    if (awake() - peer.last_heard > absl::Seconds(timeout)) silent.emplace_back(id, timeout);
  }
  for (const auto& [id, timeout] : silent) {
    Remove(id, absl::StrCat("was silent for ", timeout, " s"), /*failed=*/false);
  }

  const std::string vacancy = Vacancy();
  if (vacancy.empty()) {
    staffed_at_ = awake();
    reminded_at_ = -absl::InfiniteDuration();
  } else if (options_.was_finished && !offered_ &&
             roster_.peers().size() == roster_.servers().size() &&
             awake() > (config().workers_join_slowly() ? kScriptStartTime : kEndGrace)) {
    Log("the job in output_dir is done already");
    director_.Conclude(absl::OkStatus(), /*checkpoint=*/false);
  } else if (awake() - staffed_at_ > absl::Seconds(cluster.wait_timeout_s)) {
    director_.Conclude(absl::DeadlineExceededError(absl::StrCat(
        "waited ", cluster.wait_timeout_s, " s for ", vacancy, " (cluster.wait_timeout_s)")));
  } else if (awake() - staffed_at_ > kFirstReminder && awake() - reminded_at_ > kReminderInterval) {
    reminded_at_ = awake();
    Log("waiting for " + vacancy);
  }
}

std::optional<Lease> Coordinator::LeaseOf(PeerId worker) const {
  if (director_.final_lease() && director_.placement() && roster_.peers().at(worker).hardware) {
    return director_.final_lease();
  }
  return data_check_.Has(worker) ? data_check_.LeaseOf(worker) : leases_.LeaseOf(worker);
}

void Coordinator::EndStuckWorkers() {
  if (director_.conclusion()) return;
  const std::optional<Lease>& final_lease = director_.final_lease();
  const bool done = final_lease && !roster_.Collectors(*final_lease).empty();
  std::vector<std::pair<PeerId, std::string>> stuck;
  for (const auto& [id, peer] : roster_.peers()) {
    if (peer.is_server()) continue;
    std::optional<Lease> lease = LeaseOf(id);
    if (peer.transferring || lease == peer.collected) lease.reset();
    if (const auto time = stuck_watch_.Review(id, lease, done, awake())) {
      stuck.emplace_back(
          id, absl::StrCat("was ended, since it was stuck in ",
                           Job::Summary(leases_.LeaseOf(id).value_or(*lease)), " for at least ",
                           absl::ToInt64Seconds(*time), " s (cluster.stuck_timeout_s)"));
    }
  }
  for (const auto& [id, what_happened] : stuck) {
    Send(id, Stop{absl::DeadlineExceededError("this worker " + what_happened), /*elected=*/false,
                  /*stuck=*/true});
    Remove(id, what_happened, /*failed=*/true);
  }
}

void Coordinator::ReportLongWait() {
  // Waits for a vacancy and for the disk have reports of their own.
  if (director_.conclusion() || director_.waits_for_disk() || !Vacancy().empty()) {
    progressed_at_ = awake();
  }
  const absl::Duration waited = awake() - progressed_at_;
  const absl::Duration usual = absl::Seconds(director_.seconds_per_step());
  if (waited < std::max(kFirstWaitReport, kStepsBeforeWaitReport * usual) ||
      awake() < next_wait_report_) {
    return;
  }
  std::vector<std::string> awaited = Awaited(View());
  if (awaited.empty()) return;
  next_wait_report_ = awake() + kReminderInterval;
  if (const size_t all = awaited.size(); all > kMostAwaitedNamed) {
    awaited.resize(kMostAwaitedNamed);
    awaited.push_back(absl::StrCat("and ", all - kMostAwaitedNamed, " more"));
  }
  Log(absl::StrCat("waiting for ", absl::StrJoin(awaited, ", "), ", for ",
                   absl::ToInt64Seconds(waited), " s now, after step ",
                   director_.last_commit().position.step));
}

void Coordinator::EnterTerm(uint64_t term) {
  term_ = term;
  for (const auto& [id, peer] : roster_.peers()) Instruct(id);
}

void Coordinator::Instruct(PeerId member) {
  if (ended()) return Send(member, Stop{*director_.conclusion(), member == elected_});
  const Peer& peer = *roster_.Find(member);
  const std::optional<Placement>& placement = director_.placement();
  if (!peer.is_server()) {
    WorkerOrder order{++order_sequence_, peer.hardware.has_value(), LeaseOf(member)};
    if (order.lease) {
      order.from_export = order.lease->kind == LeaseKind::kCollect && recorder_.HasBest();
      order.min_version = director_.last_commit().position.step;
      order.credit_bytes =
          std::min(kPeerCreditBytes, kServerCreditBytes / (leases_.workers() + data_check_.size()));
      if (peer.term != term_) order.servers = roster_.Endpoints(placement->slots);
    }
    Send(member, std::move(order));
  } else if (!placement) {
    Send(member, ShardOrder{++order_sequence_});
  } else if (peer.report.placed_term == term_) {
    Send(member, ShardOrder{++order_sequence_, director_.last_commit(), director_.hold(),
                            director_.proposal()});
  } else {
    const int slot = placement->SlotOf(member);
    Send(member,
         ShardSetup{resolved_->manifest.parameters, slot, roster_.Endpoints(placement->slots),
                    placement->start, slot < 0 ? std::vector<PeerId>() : placement->sources[slot]});
  }
}

JobView Coordinator::View() const {
  constexpr std::array<std::string_view, 5> kPhases = {"gathering", "loading", "training",
                                                       "exporting", "ending"};
  return {director_.conclusion() ? kPhases.back() : kPhases[static_cast<int>(director_.phase())],
          resolved_,
          director_.placement(),
          roster_,
          leases_,
          director_.last_commit().position,
          term_,
          director_.checkpoint_step(),
          director_.seconds_per_step(),
          Vacancy(),
          awake(),
          worker_joins_,
          director_.final_lease(),
          director_.finishing(),
          director_.waits_for_disk(),
          last_worker_was_lost_};
}

}  // namespace shoal::ps
