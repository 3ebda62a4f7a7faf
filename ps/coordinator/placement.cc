#include "ps/coordinator/placement.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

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
void FillInTurn(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                bool hosted_first, Placement& placement) {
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
    const auto chosen =
        cluster.replicas > 1 ? std::ranges::min_element(free, {}, drawbacks) : free.begin();
    placement.slots[slot] = (*chosen)->id;
    --free_on_host[(*chosen)->host];
    free.erase(chosen);
  }
}

void FillVacancies(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                   Placement& placement) {
  Placement by_host = placement;
  FillInTurn(cluster, candidates, /*hosted_first=*/true, placement);
  if (cluster.replicas == 1) return;
  FillInTurn(cluster, candidates, /*hosted_first=*/false, by_host);
  if (NeighboursOnOneHost(candidates, by_host) < NeighboursOnOneHost(candidates, placement)) {
    placement.slots = by_host.slots;
  }
}

std::optional<Placement> PlaceAt(const Commit& start, const ClusterConfig& cluster,
                                 const std::vector<const Candidate*>& survivors) {
  const int slots = static_cast<int>(cluster.servers);
  auto usable = [&](const CopyState& copy) { return CanReach(copy, start.position.step); };
  // A server that was given up on may be back beside its replacement.
  std::vector<const Candidate*> keepers(slots);
  std::vector<int64_t> most_copies(slots);
  for (const Candidate* survivor : survivors) {
    const int slot = survivor->report.slot;
    const int64_t copies = std::ranges::count_if(survivor->report.copies, usable);
    if (copies <= most_copies[slot]) continue;
    most_copies[slot] = copies;
    keepers[slot] = survivor;
  }

  Placement placement{start, std::vector<PeerId>(slots),
                      std::vector(slots, std::vector<PeerId>(cluster.replicas)),
                      std::vector<PeerId>(slots)};
  for (int slot = 0; slot < slots; ++slot) {
    if (keepers[slot] == nullptr) continue;
    const PeerId id = placement.slots[slot] = keepers[slot]->id;
    for (int copy = 0; copy < cluster.replicas; ++copy) {
      if (!usable(keepers[slot]->report.copies[copy])) continue;
      placement.sources[slot][copy] = id;
      PeerId& holder = placement.holders[ShardOfCopy(slot, copy, slots)];
      if (holder == 0 || copy == 0) holder = id;
    }
  }
  if (std::ranges::count(placement.holders, 0) > 0) return std::nullopt;
  for (int slot = 0; slot < slots; ++slot) {
    for (int copy = 0; copy < cluster.replicas; ++copy) {
      PeerId& source = placement.sources[slot][copy];
      if (source == 0) source = placement.holders[ShardOfCopy(slot, copy, slots)];
    }
  }
  return placement;
}

}  // namespace

int Placement::SlotOf(PeerId server) const {
  const auto found = std::ranges::find(slots, server);
  return found == slots.end() ? -1 : static_cast<int>(found - slots.begin());
}

bool CopiesShareAHost(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                      const Placement& placement) {
  const int shared = NeighboursOnOneHost(candidates, placement);
  return cluster.replicas > 1 && 0 < shared && shared < cluster.servers;
}

bool FillsVacancyOnHost(absl::Span<const Candidate> candidates, const Placement& placement) {
  return std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    const int slot = placement.SlotOf(candidate.id);
    return slot >= 0 && !candidate.hosted &&
           std::ranges::count(placement.sources[slot], candidate.id) == 0;
  });
}

std::optional<Placement> PlaceOnSurvivors(const ClusterConfig& cluster,
                                          absl::Span<const Candidate> candidates,
                                          uint64_t live_term, const Commit& decided) {
  std::vector<const Candidate*> survivors;
  std::map<int64_t, Commit, std::greater<>> commits = {{decided.position.step, decided}};
  for (const Candidate& candidate : candidates) {
    const ShardReport& report = candidate.report;
    if (report.placed_term < live_term || report.slot < 0 || report.slot >= cluster.servers ||
        std::ssize(report.copies) != cluster.replicas) {
      continue;
    }
    survivors.push_back(&candidate);
    commits.emplace(report.last_commit.position.step, report.last_commit);
  }
  for (const auto& [step, commit] : commits) {
    if (std::optional<Placement> placement = PlaceAt(commit, cluster, survivors)) {
      FillVacancies(cluster, candidates, *placement);
      return placement;
    }
  }
  return std::nullopt;
}

Placement PlaceAfresh(const ClusterConfig& cluster, absl::Span<const Candidate> candidates,
                      const std::optional<Commit>& checkpoint) {
  const int slots = static_cast<int>(cluster.servers);
  Placement placement{checkpoint.value_or(Commit()), std::vector<PeerId>(slots)};
  FillVacancies(cluster, candidates, placement);
  for (int slot = 0; slot < slots; ++slot) {
    auto& sources = placement.sources.emplace_back(cluster.replicas, checkpoint ? kCoordinator : 0);
    // Workers push the initial weights to primaries only.
    if (!checkpoint && cluster.replicas > 1) {
      sources[1] = placement.slots[ShardOfCopy(slot, 1, slots)];
    }
  }
  return placement;
}

}  // namespace shoal::ps
