#include "ps/coordinator/recovery.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/config/shard_policy.h"

namespace shoal::ps {
namespace {

// How long the first step waits for the rest of cluster.workers.
constexpr absl::Duration kStartGrace = absl::Seconds(3);
// Another worker sends the initial weights too only if the first is slower than this.
constexpr double kLeastInitialBytesPerSecond = 1e6;
// A manifest does not say how many initial rows a table has: all its rows at most, and often none.
constexpr absl::Duration kInitialTimeOfAnyIds = absl::Seconds(30);
constexpr absl::Duration kLongestInitialTimeOfTables = absl::Minutes(10);

// How long the first worker is left to send the initial weights alone.
absl::Duration InitialPatience(const ParameterList& parameters) {
  auto time_of = [](int64_t values) {
    return absl::Seconds(static_cast<double>(values) * sizeof(float) / kLeastInitialBytesPerSecond);
  };
  absl::Duration of_tables;
  for (const TableSpec& table : parameters.tables()) {
    of_tables += table.rows ? time_of(*table.rows * table.width) : kInitialTimeOfAnyIds;
  }
  return time_of(parameters.total_size()) + std::min(of_tables, kLongestInitialTimeOfTables);
}

}  // namespace

void Recovery::NextTerm() {
  context_.placement.reset();
  context_.leases.Clear();
  context_.data_check.Clear();
  hosting_wait_ = {};
  starting_ = false;
  restored_.clear();
  ++terms_.newest;
}

absl::Status Recovery::SaveTerms() {
  Terms terms = terms_;
  terms.shards = resizer_.shards();
  terms.wanted_shards = resizer_.wanted();
  absl::Status saved = context_.archive.SaveTerms(terms);
  if (saved.ok()) terms_ = terms;
  return saved;
}

void Recovery::SaveWantedShards() {
  if (terms_.wanted_shards == resizer_.wanted() || !term_is_saved() ||
      context_.awake < next_save_of_wanted_) {
    return;
  }
  // Training need not wait for this. The next term does, and then reports the failure.
  if (!SaveTerms().ok()) next_save_of_wanted_ = context_.awake + absl::Seconds(1);
}

bool Recovery::SaveTerm() {
  if (!context_.Check(SaveTerms())) return false;
  context_.messenger.EnterTerm(terms_.newest);
  return true;
}

bool Recovery::ExpectsSurvivors(absl::Span<const Candidate> candidates) const {
  const Config& config = context_.config();
  if (!context_.options.takes_over ||
      (config.cluster.replicas == 1 && WhyShardsStayOnHost(config))) {
    return false;
  }
  // The new servers of an interrupted resize make up the numbers, but may have no whole copy.
  const bool was_resizing =
      resizer_.wanted() != resizer_.shards() ||
      std::ranges::any_of(candidates, [&](const Candidate& candidate) {
        const ShardReport& report = candidate.report;
        return report.placed_term > terms_.live && report.shards != resizer_.shards();
      });
  const double patience_s = was_resizing && !has_trained_ ? config.cluster.server_timeout_s : 0;
  return context_.awake < kSurvivorGrace + absl::Seconds(patience_s);
}

Recovery::Gathered Recovery::Gather(bool finishing) {
  awaits_hosted_servers_ = verifying_ = false;
  // A checkpoint that is being published may be the one to go back to.
  if (checkpoints_.busy()) return Gathered::kNotYet;
  const Config& config = context_.config();
  const std::vector<Candidate> candidates = resizer_.Candidates(terms_.newest);
  const auto staying =
      static_cast<int>(std::ranges::count_if(candidates, &Candidate::may_fill_vacancy));
  if (!context_.winding_up() && staying < resizer_.LeastServers()) return Gathered::kNotYet;

  std::optional<Placement> placement =
      PlaceOnSurvivors(static_cast<int>(config.cluster.replicas), candidates,
                       {terms_.live, resizer_.shards()}, context_.last_commit);
  const bool more_may_come =
      candidates.size() != context_.roster.servers().size() || ExpectsSurvivors(candidates);
  if (!placement && more_may_come) return Gathered::kNotYet;
  // A job that had grown may need the memory of its added servers, which may be about to join.
  if (!placement && !context_.winding_up() && staying < context_.options.terms.shards &&
      context_.awake < kSurvivorGrace) {
    if (!std::exchange(has_awaited_added_servers_, true)) {
      context_.messenger.Log(absl::StrCat(
          "the job last had ", Counted(context_.options.terms.shards, "server"), "; waiting up to ",
          absl::FormatDuration(kSurvivorGrace), " for more to join"));
    }
    return Gathered::kNotYet;
  }
  if (context_.winding_up() &&
      (!placement || placement->start.position.step <= checkpoints_.attempted_step())) {
    return Gathered::kNothingToSave;
  }
  const int64_t start = placement ? placement->start.position.step : checkpoints_.saved_step();
  const bool will_train =
      !context_.winding_up() && !finishing && start < context_.job->plan.total_steps();
  awaits_hosted_servers_ = will_train &&
                           (!placement || FillsVacancyOnHost(candidates, *placement)) &&
                           hosting_wait_.Lasts(config, context_.roster, candidates, context_.awake);
  if (awaits_hosted_servers_) return Gathered::kNotYet;
  const bool placed =
      placement
          ? PlaceOnOrFrom(*std::move(placement), candidates, staying)
          : PlaceFromArchive(candidates, resizer_.ShardsFor(staying, /*from_survivors=*/false));
  return placed ? Gathered::kPlaced : Gathered::kNotYet;
}

bool Recovery::PlaceOnOrFrom(Placement survivors, absl::Span<const Candidate> candidates,
                             int staying) {
  const int64_t step = survivors.start.position.step;
  const auto before = static_cast<int>(survivors.slots.size());
  // A job that is winding up saves its copies where they are.
  const bool may_move = !context_.winding_up();
  const int after = may_move ? resizer_.ShardsFor(staying, /*from_survivors=*/true) : before;
  const bool moves =
      after != before || std::ranges::any_of(candidates, [&](const Candidate& server) {
        return server.leaves && survivors.SlotOf(server.id) >= 0;
      });
  // A server that has yet to report may be one to move to, or have copies that it must keep.
  if ((moves || (may_move && resizer_.planned())) &&
      candidates.size() != context_.roster.servers().size()) {
    return false;
  }
  if (!moves) {
    context_.messenger.Log(absl::StrCat("every shard has a copy left; going on from step ", step));
    Place(std::move(survivors), candidates);
    return true;
  }
  Placement moved = Redistribute(static_cast<int>(context_.config().cluster.replicas), candidates,
                                 survivors, after);
  if (!resizer_.Allows(survivors, moved)) return false;
  context_.messenger.Log(after == before ? absl::StrCat("moving shards to spares at step ", step)
                                         : absl::StrCat("going from ", Counted(before, "shard"),
                                                        " to ", after, " at step ", step));
  Place(std::move(moved), candidates);
  return true;
}

bool Recovery::PlaceFromArchive(absl::Span<const Candidate> candidates, int shards) {
  absl::StatusOr<std::optional<Commit>> newest = context_.archive.OpenNewest();
  verifying_ = newest.status() == InProgress();
  if (verifying_ || !context_.Check(newest.status())) return false;
  std::optional<Commit>& checkpoint = *newest;
  // A job whose keys were changed goes on even from where its script had stopped it.
  if (checkpoint && !context_.options.allowed_changes.empty()) checkpoint->position.last = false;
  const int64_t step = checkpoint ? checkpoint->position.step : 0;
  checkpoints_.GoBackTo(step);
  if (has_trained_ && context_.config().purpose != Purpose::kTrain) {
    context_.messenger.Log("the servers have changed; starting again from the first row");
  } else if (has_trained_ && step == context_.step()) {
    context_.messenger.Log(absl::StrCat("no step was lost; going on from ",
                                        checkpoint ? "the checkpoint of step " : "step ", step));
  } else if (has_trained_) {
    context_.messenger.Log(absl::StrCat("a shard was lost at step ", context_.step(),
                                        "; replaying from ",
                                        checkpoint ? "the checkpoint of step " : "step ", step));
  } else if (checkpoint) {
    context_.messenger.Log(absl::StrCat("resuming from the checkpoint of step ", step));
  }
  Place(PlaceAfresh(shards, static_cast<int>(context_.config().cluster.replicas), candidates,
                    checkpoint),
        candidates);
  if (checkpoint) return true;
  context_.leases.Open({terms_.newest, LeaseKind::kInitialize, 0, 0, 1, 1}, 1,
                       InitialPatience(context_.job->manifest.parameters));
  return true;
}

void Recovery::Place(Placement placement, absl::Span<const Candidate> candidates) {
  if (!context_.winding_up() &&
      CopiesShareAHost(static_cast<int>(context_.config().cluster.replicas), candidates,
                       placement)) {
    context_.messenger.Log(
        "WARNING: a shard has both its copies on one host; spread the servers more evenly");
  }
  context_.last_commit = placement.start;
  context_.placement = std::move(placement);
  placed_at_ = context_.awake;
  if (!context_.winding_up()) LogWhereShardsLie();
  context_.SendServerOrders();
}

void Recovery::LogWhereShardsLie() const {
  const Config& config = context_.config();
  const bool meant_for_gpus =
      !WhyShardsStayOnHost(config) &&
      (config.cluster.device == DeviceKind::kCuda || config.cluster.shards_on == ShardsOn::kGpu);
  for (int slot = 0; const PeerId id : context_.placement->slots) {
    const Peer& server = context_.roster.peers().at(id);
    if (server.is_hosted()) {
      context_.messenger.Log(absl::StrCat("shard ", slot, " lies in the GPU memory of worker ",
                                          server.hello.pid, " on ", server.hello.host));
    } else if (meant_for_gpus) {
      context_.messenger.Log(absl::StrCat("shard ", slot, " lies in the host memory of ",
                                          server.Name(), ", as no worker's GPU could take it"));
    }
    ++slot;
  }
}

bool Recovery::Fill() {
  const std::vector<PeerId>& slots = context_.placement->slots;
  LeaseTable& leases = context_.leases;
  if (!context_.roster.AllReached(slots, terms_.newest, -1)) return false;
  // Once every server is set up, a worker can push the initial weights, if those are needed.
  for (const PeerId worker : leases.Assign(context_.awake)) context_.messenger.SendOrder(worker);
  if (!context_.roster.AllReached(slots, terms_.newest, context_.step())) return false;
  // The first worker has the last word on what the job is.
  const int workers = leases.workers() + context_.data_check.size();
  const bool awaits_more = workers < context_.config().cluster.workers && context_.step() == 0 &&
                           context_.awake - placed_at_ < kStartGrace;
  if (!has_trained_ && (workers == 0 || awaits_more)) return false;

  if (!leases.empty()) leases.CloseOldest();
  terms_.live = terms_.newest;
  resizer_.OnFilled();
  absl::Status started = starting_ ? absl::OkStatus() : SaveTerms();
  if (started.ok()) started = context_.recorder.OnStart(context_.last_commit.position);
  starting_ = started == InProgress();
  if (starting_ || !context_.Check(started)) return false;
  if (!std::exchange(has_trained_, true)) checkpoints_.StartClock();
  context_.placement->holders = slots;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    std::ranges::fill(context_.placement->sources[slot], slots[slot]);
  }
  resizer_.OnLive();
  return true;
}

bool Recovery::FillsFromCheckpoint() const {
  return context_.placement->holders.empty() && context_.step() > 0;
}

bool Recovery::OnFetch(PeerId server, const FetchState& fetch) {
  const ChunkLayout& layout = context_.job->layout;
  const bool exists = layout.Contains(fetch.chunk) || layout.buckets().Contains(fetch.chunk);
  if (!FillsFromCheckpoint() || !exists) return true;
  const absl::StatusOr<Payload> values = context_.archive.Read(fetch.chunk);
  if (absl::IsDataLoss(values.status())) {
    checkpoints_.GoBackTo(0);
    return false;
  }
  if (!context_.Check(values.status())) return true;
  restored_.insert(fetch.chunk);
  context_.messenger.Send(server, ChunkState{fetch.chunk, context_.step(), *values});
  return true;
}

std::optional<Activity> Recovery::activity() const {
  if (verifying_) return Activity{"verifying the newest checkpoint"};
  if (starting_) return Activity{"verifying the best model so far"};
  if (!context_.placement) return std::nullopt;
  const std::vector<PeerId>& slots = context_.placement->slots;
  if (std::ranges::count(slots, 0) > 0 ||
      context_.roster.AllReached(slots, terms_.newest, context_.step())) {
    return std::nullopt;
  }
  if (FillsFromCheckpoint()) {
    const int chunks = context_.job->layout.buckets().end;
    int64_t loaded = std::ssize(restored_);
    for (int slot = 0; const PeerId id : slots) {
      const int own = ChunkRange{0, chunks}.CountOf(slot++, static_cast<int>(slots.size()));
      const bool is_whole = context_.roster.AllReached({id}, terms_.newest, context_.step());
      loaded += is_whole ? own : context_.roster.peers().at(id).report.loaded_chunks;
    }
    return Activity{absl::StrCat("loading the checkpoint of step ", context_.step()),
                    static_cast<int>(std::clamp<int64_t>(loaded, 0, chunks)), chunks};
  }
  if (!context_.placement->holders.empty()) return Activity{"copying shards between servers"};
  if (context_.leases.workers() == 0) return std::nullopt;
  return Activity{"sending the initial weights to the servers"};
}

}  // namespace shoal::ps
