#ifndef PS_COORDINATOR_ROSTER_H_
#define PS_COORDINATOR_ROSTER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/messages.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/coordinator/placement.h"

namespace shoal::ps {

struct Peer {
  Hello hello;
  absl::Duration last_heard;  // The Node::awake of the peer's last message.
  // The term of a server's report, or the term whose servers a worker knows.
  uint64_t term = 0;
  // Only workers have these five.
  bool transferring = false;
  bool ordered = false;  // The worker has been sent an order since the last heartbeat.
  std::optional<std::string> hardware;  // Set once the worker's offer has been accepted.
  // What the worker was at when the server that it hosts lost its slot, which ended all leases. Set
  // until its next result, in case the worker turns out to have died with that server.
  std::optional<Lease> lease_at_shard_loss;
  std::optional<Lease> collected;  // The last kCollect lease that the worker has finished.
  // Only servers have the rest. It comes last so that a worker's fields share few cache lines.
  ShardReport report;         // Set it through Roster::TakeReport.
  std::string shown_address;  // Hello::address, with a real host for a wildcard.

  bool is_server() const { return hello.role == Role::kServer; }
  bool is_hosted() const { return is_server() && hello.hosted_by != 0; }
  // Names the peer in messages: "worker 1234 on node7".
  std::string Name() const;
};

// The servers and workers that the coordinator has welcomed.
class Roster {
 public:
  explicit Roster(PeerId first_server) : first_server_(first_server) {}
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;

  void Add(PeerId id, Peer peer);
  void Remove(PeerId id);
  // Keeps the report of a server that is a member, unless a newer one has come.
  void TakeReport(PeerId server, const ShardReport& report);

  Peer* Find(PeerId id);
  const std::map<PeerId, Peer>& peers() const { return peers_; }
  // The first server, and then the others, hosted or not, in the order in which they joined.
  const std::vector<PeerId>& servers() const { return servers_; }

  size_t workers() const { return peers_.size() - servers_.size(); }
  int64_t AdmittedWorkers() const;
  int64_t hosted_servers() const { return std::ssize(hosted_); }

  // The worker in whose process `server` lies. Null if there is none, or if that is no member.
  const Peer* WorkerOf(const Peer& server) const;
  // Whether the server is a process of its own, or its worker has been admitted.
  bool MayFillVacancy(const Peer& server) const;
  // The slot of a server that `worker` hosts, or -1.
  int SlotHostedBy(PeerId worker, const std::optional<Placement>& placement) const;

  // The servers that have reported in `term`.
  std::vector<Candidate> Fenced(uint64_t term) const;
  std::vector<PeerId> LeavingServers() const;
  bool AnyIsShortOfMemory() const { return !short_of_memory_.empty(); }

  // In the next two, `slots` are those of a Placement.
  std::vector<Endpoint> Endpoints(absl::Span<const PeerId> slots) const;
  // Whether each server has been set up in `term`, and all its copies have at least `version`.
  bool AllReached(absl::Span<const PeerId> slots, uint64_t term, int64_t version) const;

  // The workers that have finished `lease`, which is one that collects. First come those that
  // `shoal train` has started, since it waits for them, and then those beside the first server.
  std::vector<PeerId> Collectors(const Lease& lease) const;

  // Lists processes, and so leaves out hosted servers.
  std::vector<ProcessEntry> Entries(Role role) const;

 private:
  PeerId first_server_;
  std::map<PeerId, Peer> peers_;
  std::vector<PeerId> servers_;
  // These answer what is asked at every message, in a time that does not grow with the job.
  absl::flat_hash_map<PeerId, Peer*> index_;
  absl::flat_hash_set<PeerId> hosted_;
  absl::flat_hash_set<PeerId> leaving_;
  absl::flat_hash_set<PeerId> short_of_memory_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_ROSTER_H_
