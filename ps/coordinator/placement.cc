#include "ps/coordinator/placement.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

namespace shoal::ps {
namespace {

bool CanReach(const CopyState& copy, int64_t version) {
  return copy.version == version ||
         (copy.version == version - 1 && copy.version >= 0 && copy.summed);
}

std::optional<std::string> HostIn(int slot, absl::Span<const Candidate> candidates,
                                  const Placement& placement) {
  const int slots = static_cast<int>(placement.slots.size());
  const auto found =
      std::ranges::find(candidates, placement.slots[(slot + slots) % slots], &Candidate::id);
  return found == candidates.end() ? std::nullopt : std::optional(found->host);
}

int NeighboursOnOneHost(absl::Span<const Candidate> candidates, const Placement& placement) {
  int shared = 0;
  for (int slot = 0; slot < std::ssize(placement.slots); ++slot) {
    if (HostIn(slot, candidates, placement) == HostIn(slot + 1, candidates, placement)) ++shared;
  }
  return shared;
}

// A slot's neighbours in the ring hold the other copies of its two shards. With `hosted_first`, a
// hosted server is taken even if that may leave only servers of one host for the last slots.
void FillInTurn(int replicas, absl::Span<const Candidate> candidates, bool hosted_first,
                Placement& placement) {
  std::vector<const Candidate*> free;
  std::map<std::string, int> free_on_host;
  for (const Candidate& candidate : candidates) {
    if (!candidate.may_fill_vacancy || placement.SlotOf(candidate.id) >= 0) continue;
    free.push_back(&candidate);
    ++free_on_host[candidate.host];
  }
  std::ranges::stable_partition(free, &Candidate::hosted);
  for (int slot = 0; slot < std::ssize(placement.slots) && !free.empty(); ++slot) {
    if (placement.slots[slot] != 0) continue;
    const auto before = HostIn(slot - 1, candidates, placement);
    const auto after = HostIn(slot + 1, candidates, placement);
    const auto first = HostIn(0, candidates, placement);
    // The most crowded host goes first, or its servers would be left side by side at the end. So
    // does that of slot 0, beside which the ring closes.
    auto drawbacks = [&](const Candidate* candidate) {
      const std::string& host = candidate->host;
      return std::tuple((host == before ? 1 : 0) + (host == after ? 1 : 0),
                        hosted_first && !candidate->hosted, -free_on_host[host], host != first);
    };
    const auto chosen = replicas > 1 ? std::ranges::min_element(free, {}, drawbacks) : free.begin();
    placement.slots[slot] = (*chosen)->id;
    --free_on_host[(*chosen)->host];
    free.erase(chosen);
  }
}

void FillVacancies(int replicas, absl::Span<const Candidate> candidates, Placement& placement) {
  Placement by_host = placement;
  FillInTurn(replicas, candidates, /*hosted_first=*/true, placement);
  if (replicas == 1) return;
  FillInTurn(replicas, candidates, /*hosted_first=*/false, by_host);
  if (NeighboursOnOneHost(candidates, by_host) < NeighboursOnOneHost(candidates, placement)) {
    placement.slots = by_host.slots;
  }
}

// Copies that a candidate has, and that may be gone on from.
struct Survivor {
  PeerId id;
  Holding holding;
  bool former;
};

// The survivors must all be of the cut into `slots` shards.
std::optional<Placement> PlaceAt(const Commit& start, int slots, int replicas,
                                 const std::vector<Survivor>& survivors) {
  auto usable = [&](const CopyState& copy) { return CanReach(copy, start.position.step); };
  // A server that was given up on may be back beside its replacement.
  std::vector<const Survivor*> keepers(slots);
  std::vector<int64_t> most_copies(slots);
  for (const Survivor& survivor : survivors) {
    const int slot = survivor.holding.slot;
    const int64_t copies = std::ranges::count_if(survivor.holding.copies, usable);
    if (copies <= most_copies[slot]) continue;
    most_copies[slot] = copies;
    keepers[slot] = &survivor;
  }

  Placement placement{start, std::vector<PeerId>(slots),
                      std::vector(slots, std::vector<PeerId>(replicas)),
                      std::vector<PeerId>(slots)};
  for (int slot = 0; slot < slots; ++slot) {
    if (keepers[slot] == nullptr) continue;
    const PeerId id = placement.slots[slot] = keepers[slot]->id;
    if (keepers[slot]->former) placement.from_former.push_back(id);
    for (int copy = 0; copy < replicas; ++copy) {
      if (!usable(keepers[slot]->holding.copies[copy])) continue;
      placement.sources[slot][copy] = id;
      PeerId& holder = placement.holders[ShardOfCopy(slot, copy, slots)];
      if (holder == 0 || copy == 0) holder = id;
    }
  }
  if (std::ranges::count(placement.holders, 0) > 0) return std::nullopt;
  for (int slot = 0; slot < slots; ++slot) {
    for (int copy = 0; copy < replicas; ++copy) {
      PeerId& source = placement.sources[slot][copy];
      if (source == 0) source = placement.holders[ShardOfCopy(slot, copy, slots)];
    }
  }
  return placement;
}

// The slot of `from` whose copies the candidate has, or -1.
int KeptSlot(const Placement& from, const Candidate& candidate) {
  const int slot = from.SlotOf(candidate.id);
  return slot >= 0 && from.Keeps(slot) ? slot : -1;
}

// Gives out the slots of `to`, which cuts the model into another number of shards than `from`.
void FillAnotherCut(int replicas, absl::Span<const Candidate> candidates, const Placement& from,
                    Placement& to) {
  const int shards = static_cast<int>(to.slots.size());
  auto is_first = [&](const Candidate& candidate) { return candidate.id == candidates[0].id; };
  std::vector<Candidate> preferred;
  std::ranges::copy_if(candidates, std::back_inserter(preferred), [&](const Candidate& candidate) {
    return candidate.may_fill_vacancy && (is_first(candidate) || KeptSlot(from, candidate) >= 0);
  });
  std::ranges::sort(preferred, {}, [&](const Candidate& candidate) {
    return is_first(candidate) ? -1 : KeptSlot(from, candidate);
  });
  if (std::ssize(preferred) > shards) preferred.resize(shards);
  // Chunks are dealt out in turn, so slot k has the most in common with slot k modulo `shards`.
  for (const Candidate& candidate : preferred) {
    const int slot = KeptSlot(from, candidate);
    if (slot >= 0 && to.slots[slot % shards] == 0) to.slots[slot % shards] = candidate.id;
  }
  FillVacancies(replicas, preferred, to);
  FillVacancies(replicas, candidates, to);
  if (replicas == 1) return;

  std::vector<Candidate> chosen;
  std::ranges::copy_if(candidates, std::back_inserter(chosen),
                       [&](const Candidate& candidate) { return to.SlotOf(candidate.id) >= 0; });
  Placement by_host{.slots = std::vector<PeerId>(shards)};
  FillVacancies(replicas, chosen, by_host);
  if (NeighboursOnOneHost(chosen, by_host) < NeighboursOnOneHost(chosen, to)) {
    to.slots = by_host.slots;
  }
}

}  // namespace

bool Placement::Keeps(int slot) const {
  return slots[slot] != 0 && std::ranges::count(sources[slot], slots[slot]) > 0;
}

int Placement::SlotOf(PeerId server) const {
  const auto found = std::ranges::find(slots, server);
  return found == slots.end() ? -1 : static_cast<int>(found - slots.begin());
}

bool CopiesShareAHost(int replicas, absl::Span<const Candidate> candidates,
                      const Placement& placement) {
  const int shared = NeighboursOnOneHost(candidates, placement);
  return replicas > 1 && 0 < shared && shared < std::ssize(placement.slots);
}

bool FillsVacancyOnHost(absl::Span<const Candidate> candidates, const Placement& placement) {
  return std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    const int slot = placement.SlotOf(candidate.id);
    return slot >= 0 && !candidate.hosted && !placement.Keeps(slot);
  });
}

std::optional<Placement> PlaceOnSurvivors(int replicas, absl::Span<const Candidate> candidates,
                                          const LiveTerm& live, const Commit& decided) {
  // The key puts the live term's cut first, and ends with the number of shards.
  std::map<std::pair<bool, int>, std::vector<Survivor>> cuts;
  std::map<int64_t, Commit, std::greater<>> commits = {{decided.position.step, decided}};
  for (const Candidate& candidate : candidates) {
    const ShardReport& report = candidate.report;
    auto add = [&](const Holding& holding, bool former) {
      if (holding.placed_term < live.number || holding.slot < 0 || holding.slot >= holding.shards ||
          holding.shards < replicas || std::ssize(holding.copies) != replicas) {
        return;
      }
      std::vector<Survivor>& cut = cuts[{holding.shards != live.shards, holding.shards}];
      // A server has only one slot, whatever it claims.
      if (cut.empty() || cut.back().id != candidate.id) {
        cut.push_back({candidate.id, holding, former});
      }
      commits.emplace(report.last_commit.position.step, report.last_commit);
    };
    if (report.former) add(*report.former, /*former=*/true);
    add({report.placed_term, report.slot, report.shards, report.copies}, /*former=*/false);
  }
  for (const auto& [step, commit] : commits) {
    for (const auto& [key, survivors] : cuts) {
      if (std::optional<Placement> placement = PlaceAt(commit, key.second, replicas, survivors)) {
        FillVacancies(replicas, candidates, *placement);
        return placement;
      }
    }
  }
  return std::nullopt;
}

Placement Redistribute(int replicas, absl::Span<const Candidate> candidates, const Placement& from,
                       int shards) {
  Placement to{.start = from.start,
               .slots = std::vector<PeerId>(shards),
               .sources = std::vector(shards, std::vector<PeerId>(replicas)),
               .holders = from.holders,
               .moves = true,
               .from_former = from.from_former};
  const bool same_cut = shards == std::ssize(from.slots);
  for (const Candidate& candidate : candidates) {
    const int slot = KeptSlot(from, candidate);
    if (slot < 0) continue;
    if (!same_cut || candidate.leaves) {
      to.handing_over.push_back(candidate.id);
      continue;
    }
    to.slots[slot] = candidate.id;
    for (int copy = 0; copy < replicas; ++copy) {
      if (from.sources[slot][copy] == candidate.id) to.sources[slot][copy] = candidate.id;
    }
  }
  if (same_cut) {
    FillVacancies(replicas, candidates, to);
  } else {
    FillAnotherCut(replicas, candidates, from, to);
  }
  return to;
}

Placement PlaceAfresh(int shards, int replicas, absl::Span<const Candidate> candidates,
                      const std::optional<Commit>& checkpoint) {
  Placement placement{checkpoint.value_or(Commit()), std::vector<PeerId>(shards)};
  FillVacancies(replicas, candidates, placement);
  for (int slot = 0; slot < shards; ++slot) {
    auto& sources = placement.sources.emplace_back(replicas, checkpoint ? kCoordinator : 0);
    // Workers push the initial weights to primaries only.
    if (!checkpoint && replicas > 1) {
      sources[1] = placement.slots[ShardOfCopy(slot, 1, shards)];
    }
  }
  return placement;
}

}  // namespace shoal::ps
