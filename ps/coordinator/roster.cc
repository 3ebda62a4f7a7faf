#include "ps/coordinator/roster.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::ps {

std::string Peer::Name() const {
  const char* role = is_hosted() ? "the server in worker " : is_server() ? "server " : "worker ";
  return absl::StrCat(role, hello.pid, " on ", hello.host);
}

void Roster::Add(PeerId id, Peer peer) {
  if (peer.is_hosted()) hosted_.insert(id);
  if (peer.is_server()) {
    servers_.insert(id == first_server_ ? servers_.begin() : servers_.end(), id);
  }
  index_[id] = &peers_.emplace(id, std::move(peer)).first->second;
}

void Roster::Remove(PeerId id) {
  peers_.erase(id);
  std::erase(servers_, id);
  hosted_.erase(id);
  index_.erase(id);
  leaving_.erase(id);
  short_of_memory_.erase(id);
}

void Roster::TakeReport(PeerId server, const ShardReport& report) {
  ShardReport& kept = index_.at(server)->report;
  if (report.sequence <= kept.sequence) return;
  kept = report;
  leaving_.erase(server);
  if (report.leaving) leaving_.insert(server);
  short_of_memory_.erase(server);
  if (report.shortage) short_of_memory_.insert(server);
}

Peer* Roster::Find(PeerId id) {
  const auto found = index_.find(id);
  return found == index_.end() ? nullptr : found->second;
}

int64_t Roster::AdmittedWorkers() const {
  return std::ranges::count_if(peers_,
                               [](const auto& entry) { return entry.second.hardware.has_value(); });
}

const Peer* Roster::WorkerOf(const Peer& server) const {
  const auto found = server.is_hosted() ? peers_.find(server.hello.hosted_by) : peers_.end();
  return found == peers_.end() || found->second.is_server() ? nullptr : &found->second;
}

bool Roster::MayFillVacancy(const Peer& server) const {
  const Peer* worker = WorkerOf(server);
  return !server.is_hosted() || (worker != nullptr && worker->hardware);
}

int Roster::SlotHostedBy(PeerId worker, const std::optional<Placement>& placement) const {
  const auto server = std::ranges::find(
      servers_, worker, [this](PeerId id) { return peers_.at(id).hello.hosted_by; });
  return placement && server != servers_.end() ? placement->SlotOf(*server) : -1;
}

std::vector<Candidate> Roster::Fenced(uint64_t term) const {
  std::vector<Candidate> fenced;
  for (const PeerId id : servers_) {
    if (const Peer& server = peers_.at(id); server.term == term) {
      fenced.push_back(
          {id, server.report, server.hello.host, server.is_hosted(), MayFillVacancy(server)});
    }
  }
  return fenced;
}

std::vector<PeerId> Roster::LeavingServers() const {
  std::vector<PeerId> leaving;
  if (leaving_.empty()) return leaving;
  std::ranges::copy_if(servers_, std::back_inserter(leaving),
                       [this](PeerId id) { return leaving_.contains(id); });
  return leaving;
}

std::vector<Endpoint> Roster::Endpoints(absl::Span<const PeerId> slots) const {
  std::vector<Endpoint> endpoints;
  endpoints.reserve(slots.size());
  for (const PeerId id : slots) {
    endpoints.push_back({id, id == 0 ? "" : peers_.at(id).hello.address});
  }
  return endpoints;
}

bool Roster::AllReached(absl::Span<const PeerId> slots, uint64_t term, int64_t version) const {
  return std::ranges::all_of(slots, [&](PeerId id) {
    const ShardReport& report = peers_.at(id).report;
    return report.placed_term == term &&
           std::ranges::all_of(report.copies,
                               [&](const CopyState& copy) { return copy.version >= version; });
  });
}

std::vector<PeerId> Roster::Collectors(const Lease& lease) const {
  std::vector<PeerId> collectors;
  for (const auto& [id, peer] : peers_) {
    if (peer.collected == lease) collectors.push_back(id);
  }
  const auto first = peers_.find(first_server_);
  std::ranges::stable_sort(collectors, std::greater(), [&](PeerId id) {
    const Peer& peer = peers_.at(id);
    return std::pair(peer.hello.supervised,
                     first != peers_.end() && peer.hello.host == first->second.hello.host);
  });
  return collectors;
}

std::vector<ProcessEntry> Roster::Entries(Role role) const {
  std::vector<ProcessEntry> entries;
  auto add = [&](const Peer& peer) {
    entries.push_back({peer.hello.pid, peer.hello.host, peer.shown_address,
                       peer.hardware.value_or(""), peer.hello.metrics, peer.hello.name});
  };
  if (role == Role::kServer) {
    for (const PeerId id : servers_) {
      if (!peers_.at(id).is_hosted()) add(peers_.at(id));
    }
  } else {
    for (const auto& [id, peer] : peers_) {
      if (peer.hardware) add(peer);
    }
  }
  return entries;
}

}  // namespace shoal::ps
