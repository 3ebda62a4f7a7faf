#include "ps/coordinator/resizer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "common/config/shard_policy.h"
#include "common/protocol/limits.h"
#include "ps/coordinator/room_to_move.h"

namespace shoal::ps {
namespace {

// How long a job that was asked for more servers waits for all of them, so that it pauses once.
constexpr absl::Duration kLongestWaitForServers = absl::Minutes(1);
// Servers that join within this time of each other get their shards in one resize.
constexpr absl::Duration kJoinSettleTime = absl::Seconds(1);
// A signal that ends the whole job may reach the first server last, and should start no move.
constexpr absl::Duration kLeaveSettleTime = absl::Milliseconds(400);
// A leaving server may be killed soon, so the open steps are dropped if they take longer than this.
constexpr absl::Duration kLongestWaitForBoundary = absl::Seconds(5);
constexpr int kMostFailedMoves = 3;

// A coordinator that takes over goes on with the number in its predecessor's terms.
int InheritedOrGiven(const Context& context, int inherited) {
  const ClusterConfig& cluster = context.given_config.cluster;
  const bool counts =
      context.options.takes_over && cluster.replicas <= inherited && inherited <= kMaxServers;
  return counts ? inherited : static_cast<int>(cluster.servers);
}

}  // namespace

Resizer::Resizer(Context& context)
    : context_(context),
      shards_(InheritedOrGiven(context, context.options.terms.shards)),
      wanted_(InheritedOrGiven(context, context.options.terms.wanted_shards)) {}

int Resizer::StayingServers() const {
  const Roster& roster = context_.roster;
  const int64_t leaving = std::ranges::count_if(
      roster.LeavingServers(), [&](PeerId id) { return !roster.peers().at(id).is_hosted(); });
  return static_cast<int>(std::ssize(roster.servers()) - roster.hosted_servers() - leaving);
}

std::optional<std::string> Resizer::WhyFixed() const {
  const Config& config = context_.config();
  if (config.purpose != Purpose::kTrain) return "only a job that trains can be resized";
  // A worker has divided its GPUs' memory between a shard of a known size and its micro-batches.
  if (context_.roster.hosted_servers() > 0 ||
      (config.cluster.shards_on == ShardsOn::kGpu && !WhyShardsStayOnHost(config))) {
    return "shards that lie on workers' GPUs cannot be cut anew; stop the job, and resume it with "
           "another cluster.servers";
  }
  return std::nullopt;
}

std::optional<std::string> Resizer::WhyNot(int servers, bool after_last_step) const {
  if (context_.conclusion) return "the job is ending";
  if (after_last_step) return "the job has taken its last step";
  if (servers < replicas()) {
    return absl::StrCat("cluster.replicas is ", replicas(),
                        ", and each copy of a shard needs a server of its own");
  }
  if (std::optional<std::string> fixed = WhyFixed()) return fixed;
  // A growth is checked once its servers are there, and any resize again just before it is done.
  const std::optional<Placement>& placement = context_.placement;
  if (servers >= shards_ || !placement || placement->holders != placement->slots) {
    return std::nullopt;
  }
  return WhyNoRoomToMove(context_, *placement,
                         Redistribute(replicas(), Candidates(context_.term), *placement, servers));
}

void Resizer::OnRequest(int servers, bool after_last_step) {
  if (servers == wanted_) {
    // A repeat must not hide that the servers have failed to come.
    if (refusal_ && refusal_->servers != servers) refusal_.reset();
    return;
  }
  std::optional<std::string> cause = WhyNot(servers, after_last_step);
  if (cause) return Refuse(servers, *std::move(cause));
  context_.messenger.Log("asked for " + Counted(servers, "server"));
  wanted_ = servers;
  refusal_.reset();
  failed_moves_ = 0;
  AwaitServers();
}

void Resizer::AwaitServers() {
  const int missing = wanted_ - StayingServers();
  awaits_servers_ = missing > 0 && wanted_ > shards_;
  grow_at_ = context_.awake;
  if (!awaits_servers_) return;
  const absl::Duration wait =
      std::min(kLongestWaitForServers, absl::Seconds(context_.config().cluster.wait_timeout_s));
  grow_at_ += wait;
  context_.messenger.Log(absl::StrCat(
      "going on with ", Counted(shards_, "shard"), " until ", Counted(missing, "more server"),
      missing > 1 ? " have" : " has", " joined, for up to ", absl::FormatDuration(wait)));
}

void Resizer::Refuse(int servers, std::string cause) {
  if (!refusal_ || refusal_->servers != servers) {
    context_.messenger.Log(absl::StrCat("cannot go to ", Counted(servers, "server"), ": ", cause));
  }
  refusal_ = {servers, std::move(cause)};
}

void Resizer::GiveUp(std::string cause) {
  if (context_.hands_over) {
    context_.messenger.Log(
        absl::StrCat("the leaving servers stay for a checkpoint, because ", cause));
    saves_for_leavers_ = true;
    context_.hands_over = false;
    wanted_ = std::max(wanted_, shards_);
  } else {
    refusal_.reset();
    Refuse(wanted_, std::move(cause));
    wanted_ = shards_;
  }
  gave_up_ = true;
  excused_.clear();
  paused_at_.reset();
  planned_ = awaits_servers_ = false;
  failed_moves_ = 0;
}

void Resizer::OnServerJoined(const Peer& server) {
  if (server.is_hosted()) return;
  if (!awaits_servers_) grow_at_ = context_.awake + kJoinSettleTime;
  // A server that an earlier term has placed is only coming back, and was counted when it came.
  const uint64_t placed_term = server.report.placed_term;
  const bool is_new = placed_term == 0 || placed_term == context_.term;
  if (!server.hello.adds_shard || !is_new || StayingServers() <= wanted_ ||
      wanted_ == kMaxServers) {
    return;
  }
  if (const std::optional<std::string> fixed = WhyFixed()) {
    return context_.messenger.Log(absl::StrCat(server.Name(), " stays a spare: ", *fixed));
  }
  ++wanted_;
  refusal_.reset();
}

void Resizer::OnServerLeaves(PeerId id) {
  const Peer& server = context_.roster.peers().at(id);
  if (server.is_hosted() || context_.conclusion || !known_leavers_.insert(id).second) return;
  if (server.report.leaving) context_.messenger.Log(server.Name() + " is leaving");
  const int staying = StayingServers() - (server.report.leaving ? 0 : 1);
  if (server.hello.adds_shard && staying < wanted_ && wanted_ > replicas() && !WhyFixed()) {
    --wanted_;
  }
}

void Resizer::OnServerLost(PeerId id) {
  // With one copy the job would go back to a checkpoint, on servers that may have no room for it.
  if (!context_.roster.peers().at(id).hello.adds_shard || known_leavers_.contains(id) ||
      replicas() == 1) {
    return;
  }
  ++lost_additions_;
  replaced_by_ = context_.awake + absl::Seconds(context_.config().cluster.server_timeout_s);
}

void Resizer::ReviewLostAdditions() {
  const int lost = std::exchange(lost_additions_, 0);
  const int wanted = std::max({wanted_ - lost, StayingServers(), replicas()});
  if (wanted >= wanted_ || WhyFixed()) return;
  wanted_ = wanted;
  context_.messenger.Log(absl::StrCat("a server that had added its shard has not been replaced; ",
                                      "the job now wants ", Counted(wanted_, "server")));
}

void Resizer::Review() {
  if (lost_additions_ > 0 && context_.awake >= replaced_by_) ReviewLostAdditions();
  ReviewLeavers();
  if (awaits_servers_) ReviewGrowth();
  // A hosted server may have joined after the job was asked for another number.
  if (wanted_ != shards_ && has_trained_ && context_.roster.hosted_servers() > 0) {
    GiveUp(*WhyFixed());
  }
}

void Resizer::ReviewGrowth() {
  const int staying = StayingServers();
  if (staying < wanted_ && context_.awake < grow_at_) return;
  awaits_servers_ = false;
  grow_at_ = context_.awake;
  if (staying >= wanted_) return;
  Refuse(wanted_,
         absl::StrCat("only ", staying, " joined in time; the job goes on with those, and ",
                      "gives a shard to each server that comes later"));
}

void Resizer::ReviewLeavers() {
  const std::vector<PeerId> leavers = context_.roster.LeavingServers();
  context_.hands_over = false;
  if (leavers.empty()) {
    saves_for_leavers_ = false;
    leaving_since_.reset();
    return;
  }
  if (saves_for_leavers_) return;
  excused_.insert(leavers.begin(), leavers.end());
  // A job that has not trained yet may wait long for a worker before a term can be live.
  context_.hands_over = has_trained_ && !WhyFixed() && StayingServers() >= LeastServers();
  saves_for_leavers_ = !context_.hands_over;
  if (saves_for_leavers_) excused_.clear();
  if (!leaving_since_) leaving_since_ = context_.awake;
}

int Resizer::LeastServers() const {
  const ClusterConfig& cluster = context_.config().cluster;
  int least = std::min(shards_ - static_cast<int>(excused_.size()), wanted_);
  // If the whole job was killed, the same command starts only cluster.servers again.
  if (!has_trained_ && !gave_up_ &&
      context_.awake > absl::Seconds(cluster.server_timeout_s) + kSurvivorGrace) {
    least = std::min(least, static_cast<int>(cluster.servers));
  }
  return std::max(least, replicas());
}

bool Resizer::IsDue(bool steps_to_come) const {
  if (context_.hands_over) return context_.awake - *leaving_since_ >= kLeaveSettleTime;
  if (!steps_to_come || wanted_ == shards_) return false;
  return wanted_ < shards_ ||
         (!awaits_servers_ && context_.awake >= grow_at_ && StayingServers() > shards_);
}

bool Resizer::IsOverdue() const {
  // A leaving server waits for cluster.reconnect_timeout_s at most.
  const absl::Duration patience = std::min(
      kLongestWaitForBoundary, absl::Seconds(context_.config().cluster.reconnect_timeout_s) / 4);
  return context_.hands_over && context_.awake - *leaving_since_ > patience;
}

void Resizer::OnResizeBegins() {
  planned_ = true;
  paused_at_ = context_.awake;
}

void Resizer::LetServersGo() {
  const Placement& placement = *context_.placement;
  if (context_.hands_over) {
    for (const PeerId id : context_.roster.LeavingServers()) {
      if (placement.SlotOf(id) < 0) context_.messenger.Dismiss(id);
    }
    ReviewLeavers();
  }
  if (!context_.hands_over) excused_.clear();
  for (const PeerId id : std::exchange(surplus_, {})) {
    if (context_.roster.Find(id) == nullptr || placement.SlotOf(id) >= 0 ||
        id == context_.options.first_server || StayingServers() <= wanted_) {
      continue;
    }
    released_.insert(id);
    context_.messenger.Dismiss(id);
  }
}

std::vector<Candidate> Resizer::Candidates(uint64_t term) const {
  std::vector<Candidate> candidates = context_.roster.Fenced(term);
  if (!context_.hands_over || context_.conclusion) return candidates;
  for (Candidate& candidate : candidates) {
    candidate.leaves = candidate.report.leaving;
    if (candidate.leaves) candidate.may_fill_vacancy = false;
  }
  return candidates;
}

int Resizer::ShardsFor(int staying, bool from_survivors) const {
  // A recovery from survivors leaves a growth to its own time, since it would have to move more.
  return std::min({staying, wanted_, planned_ || !from_survivors ? wanted_ : shards_});
}

bool Resizer::Allows(const Placement& from, const Placement& to) {
  if (std::optional<std::string> cause = WhyNoRoomToMove(context_, from, to)) {
    shards_ = static_cast<int>(from.slots.size());
    GiveUp(*std::move(cause));
    return false;
  }
  planned_ = false;
  if (!paused_at_) paused_at_ = context_.awake;
  moved_chunks_ = 0;
  moved_at_ = context_.awake;
  surplus_.insert(to.handing_over.begin(), to.handing_over.end());
  return true;
}

void Resizer::OnMoveFailed() {
  if (++failed_moves_ < kMostFailedMoves) return AwaitServers();
  GiveUp(absl::StrCat("a server was lost in each of ", kMostFailedMoves,
                      " attempts to move the shards"));
}

bool Resizer::GivesUpMove() {
  const Placement& placement = *context_.placement;
  const Roster& roster = context_.roster;
  std::optional<std::string> cause;
  const Peer* unfilled = nullptr;
  int64_t moved = 0;
  for (const PeerId id : placement.slots) {
    const Peer& server = roster.peers().at(id);
    if (!roster.AllReached({id}, context_.term, context_.step())) unfilled = &server;
    if (server.report.placed_term != context_.term) continue;
    moved += 1 + int64_t{server.report.loaded_chunks};
    if (server.report.shortage) cause = server.Name() + " lacks the memory for its new shard";
  }
  if (std::exchange(moved_chunks_, moved) != moved) moved_at_ = context_.awake;
  // A dead server must be noticed first, and a leaving one must have time left for a checkpoint.
  const ClusterConfig& cluster = context_.config().cluster;
  const double patience_s = std::min(4 * cluster.server_timeout_s, cluster.reconnect_timeout_s / 2);
  if (!cause && unfilled != nullptr && context_.awake - moved_at_ > absl::Seconds(patience_s)) {
    cause = absl::StrCat(unfilled->Name(), " has received nothing from the other servers for ",
                         patience_s, " s; servers must reach each other at their addresses");
  }
  if (!cause) return false;
  shards_ = static_cast<int>(placement.holders.size());
  GiveUp(*std::move(cause));
  return true;
}

void Resizer::OnFilled() {
  const auto shards = static_cast<int>(context_.placement->slots.size());
  if (shards != shards_ && !paused_at_) {
    context_.messenger.Log("now on " + Counted(shards, "shard"));
  }
  shards_ = shards;
  planned_ = false;
}

void Resizer::OnLive() {
  has_trained_ = true;
  if (context_.placement->moves) failed_moves_ = 0;
  if (refusal_ && refusal_->servers == shards_) refusal_.reset();
  if (const auto paused_at = std::exchange(paused_at_, std::nullopt)) {
    const bool is_done = context_.placement->moves || shards_ != live_shards_;
    context_.messenger.Log(absl::StrFormat(
        "%s on %s, after a pause of %.1f s", is_done ? "now" : "the move was abandoned; still",
        Counted(shards_, "shard"), absl::ToDoubleSeconds(context_.awake - *paused_at)));
  }
  live_shards_ = shards_;
}

bool Resizer::under_way() const {
  return awaits_servers_ || paused_at_ || context_.hands_over || wanted_ < shards_ ||
         std::min(wanted_, StayingServers()) > shards_;
}

}  // namespace shoal::ps
