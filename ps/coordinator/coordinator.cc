#include "ps/coordinator/coordinator.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/config_file/config_file.h"
#include "common/status_macros.h"
#include "common/text.h"
#include "common/transport/address.h"
#include "ps/coordinator/status.h"

namespace shoal {
namespace {

// How long an ended job waits for its members to leave.
constexpr absl::Duration kEndGrace = absl::Seconds(3);
// A script joins only once it has imported PyTorch and made its model.
constexpr absl::Duration kScriptStartTime = absl::Minutes(10);
constexpr absl::Duration kFirstReminder = absl::Seconds(1);
constexpr absl::Duration kReminderInterval = absl::Minutes(1);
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

LeaseTable::Options LeaseOptions(const Config& config) {
  // A script's evaluation takes any time, and may write files.
  return {config.lease_grain(), config.cluster.staleness_bound() + 1,
          absl::Seconds(config.model.is_external() ? config.cluster.wait_timeout_s : 0)};
}

}  // namespace

Coordinator::Coordinator(Config config, Options options, Recorder& recorder, Archive& archive)
    : Node(kCoordinator),
      given_config_(std::move(config)),
      options_(std::move(options)),
      recorder_(recorder),
      roster_(options_.first_server),
      leases_(LeaseOptions(given_config_)),
      director_({*this, roster_, leases_, recorder, archive}, resolved_, options_.terms,
                options_.takes_over && given_config_.cluster.replicas > 1) {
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
  }
  if (roster_.peers().empty() || awake() - *ended_at_ > kEndGrace) End(*director_.conclusion());
}

void Coordinator::OnMessage(const Message& message) {
  const PeerId id = message.from;
  if (std::holds_alternative<StatusRequest>(message.body)) return Send(id, StatusReply{Status()});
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
    Say(peer.Name() + " joined as a spare");
  } else if (id != options_.first_server) {
    Say(absl::StrCat(peer.Name(), " joined, at ", peer.shown_address));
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

void Coordinator::Hear(PeerId id, Peer& peer, const Message& message) {
  if (const auto* goodbye = std::get_if<Goodbye>(&message.body)) {
    const absl::Status& reason = goodbye->reason;
    // Once a worker has read the job's files, another's failure to is its own.
    if (goodbye->departure == Departure::kBadJobFiles && !offered_) director_.Conclude(reason);
    // Nobody can start that one again but with the whole process.
    if (id == options_.first_server && !reason.ok()) {
      director_.Conclude(
          absl::UnavailableError(absl::StrCat("the first server failed: ", reason.message())));
    }
    Remove(id, reason.ok() ? "left" : absl::StrCat("failed: ", reason.message()), !reason.ok());
  } else if (ended() || (peer.is_server() && message.term != term_)) {
    return;
  } else if (!peer.is_server()) {
    if (const auto* offer = std::get_if<Offer>(&message.body)) {
      Admit(id, peer, *offer);
    } else if (const auto* report = std::get_if<WorkerReport>(&message.body)) {
      peer.term = std::max(peer.term, report->placement_term);
      peer.transferring = report->transferring;
      if (report->last_result) TakeResult(id, peer, *report->last_result);
    }
  } else if (const auto* report = std::get_if<ShardReport>(&message.body)) {
    if (report->sequence > peer.report.sequence) peer.report = *report;
    peer.term = term_;
  } else {
    director_.OnTransfer(message);
  }
}

void Coordinator::TakeResult(PeerId id, Peer& worker, const LeaseResult& result) {
  if (result.lease == director_.final_lease()) {
    if (!result.abandoned) worker.collected = result.lease;
  } else if (result.unused_tensors.empty() ||
             (resolved_ && result.unused_tensors.back() <
                               std::ssize(resolved_->manifest.parameters.tensors()))) {
    leases_.Finish(id, result, awake());
  }
}

absl::Status Coordinator::Resolve(const Offer& first) {
  ASSIGN_OR_RETURN(Job job, Job::Resolve(given_config_, first));
  if (options_.earlier_manifest) {
    RETURN_IF_ERROR(job.CheckContinues(*options_.earlier_manifest, options_.allowed_changes));
  }
  RETURN_IF_ERROR(recorder_.OnResolved(job.config, job.manifest, job.plan.total_steps()));
  resolved_ = std::move(job);
  offered_ = true;
  welcome_.reset();
  for (const std::string& note : first.notes) Say(note);
  for (std::string& note : resolved_->Description()) Say(std::move(note));
  return absl::OkStatus();
}

void Coordinator::Admit(PeerId id, Peer& worker, const Offer& offer) {
  if (worker.hardware || director_.conclusion()) return;
  if (!offered_) {
    if (const absl::Status status = Resolve(offer); !status.ok()) return director_.Conclude(status);
  }
  if (const absl::Status fits = resolved_->Check(offer); !fits.ok()) {
    return Refuse(id, worker, fits);
  }
  worker.hardware = offer.hardware;
  leases_.AddWorker(id);
  ++worker_joins_;
  Say(absl::StrCat(worker.Name(), " joined: ", offer.hardware));
  RecordMembers();
  Instruct(id);
}

void Coordinator::Refuse(PeerId id, const Peer& peer, const absl::Status& reason) {
  const std::string message = absl::StrCat(peer.Name(), " was refused: ", reason.message());
  Say(message);
  Send(id, Stop{{reason.code(), message}});
  if (!peer.is_server()) roster_.Remove(id);
}

void Coordinator::Dismiss(PeerId server) {
  Send(server, Stop{absl::CancelledError("the job has let this server go")});
  Remove(server, "left", /*failed=*/false);
}

void Coordinator::PeerLost(PeerId peer) {
  Remove(peer, "is gone", /*failed=*/true);
  Advance();
}

void Coordinator::Remove(PeerId id, const std::string& what_happened, bool failed) {
  const Peer* peer = roster_.Find(id);
  if (peer == nullptr) return;
  if (!director_.conclusion() || (peer->is_server() && !ended())) {
    Say(absl::StrCat(peer->Name(), " ", what_happened));
  }
  const auto suspect = leases_.RemoveWorker(id, failed && !peer->transferring);
  roster_.Remove(id);
  director_.OnServerLost(id);
  if (director_.conclusion()) return;
  RecordMembers();
  if (!suspect || (suspect->failures < 2 && config().cluster.max_lease_failures > 1)) return;
  // Then the samples are beside the point, and would bury the advice.
  const bool out_of_memory = absl::StrContains(what_happened, "no memory for a micro-batch");
  const std::string account =
      absl::StrCat(Counted(suspect->failures, "worker"), " died on ",
                   out_of_memory ? absl::StrCat("step ", suspect->lease.step)
                                 : resolved_->Describe(suspect->lease));
  if (suspect->failures < config().cluster.max_lease_failures) return Say(account);
  director_.Conclude(absl::AbortedError(
      absl::StrCat(account, " (cluster.max_lease_failures); the last one ", what_happened)));
}

void Coordinator::RecordMembers() {
  recorder_.OnMembers(roster_.Entries(Role::kServer), roster_.Entries(Role::kWorker));
}

void Coordinator::Interrupt() { director_.Conclude(absl::CancelledError("stopped")); }

void Coordinator::OnHeartbeat() {
  Advance();
  CheckDeadlines();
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
  const bool expects_scripts = config().model.is_external() && cluster.workers > 0;
  if (vacancy.empty()) {
    staffed_at_ = awake();
    reminded_at_ = -absl::InfiniteDuration();
  } else if (options_.was_finished && !offered_ &&
             roster_.peers().size() == roster_.servers().size() &&
             awake() > (expects_scripts ? kScriptStartTime : kEndGrace)) {
    Say("the job in output_dir is done already");
    director_.Conclude(absl::OkStatus(), /*checkpoint=*/false);
  } else if (awake() - staffed_at_ > absl::Seconds(cluster.wait_timeout_s)) {
    director_.Conclude(absl::DeadlineExceededError(absl::StrCat(
        "waited ", cluster.wait_timeout_s, " s for ", vacancy, " (cluster.wait_timeout_s)")));
  } else if (awake() - staffed_at_ > kFirstReminder && awake() - reminded_at_ > kReminderInterval) {
    reminded_at_ = awake();
    Say("waiting for " + vacancy);
  }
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
    WorkerOrder order{++order_sequence_, peer.hardware.has_value(), leases_.LeaseOf(member)};
    if (order.admitted && placement && director_.final_lease()) {
      order.lease = director_.final_lease();
    }
    if (order.lease) {
      order.min_version = director_.last_commit().position.step;
      order.credit_bytes = std::min(kPeerCreditBytes, kServerCreditBytes / leases_.workers());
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

std::string Coordinator::Status() const {
  constexpr std::array<std::string_view, 5> kPhases = {"gathering", "loading", "training",
                                                       "exporting", "ending"};
  return StatusJson(
      {director_.conclusion() ? kPhases.back() : kPhases[static_cast<int>(director_.phase())],
       resolved_, director_.placement(), roster_, leases_, director_.last_commit().position, term_,
       director_.checkpoint_step(), director_.seconds_per_step(), Vacancy(), awake(), worker_joins_,
       director_.final_lease()});
}

}  // namespace shoal
