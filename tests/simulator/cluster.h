#ifndef TESTS_SIMULATOR_CLUSTER_H_
#define TESTS_SIMULATOR_CLUSTER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/node.h"
#include "tests/simulator/history.h"
#include "tests/simulator/inspector.h"
#include "tests/simulator/ledger.h"
#include "tests/simulator/memory_archive.h"
#include "tests/simulator/memory_parts.h"
#include "tests/simulator/move_checker.h"
#include "tests/simulator/repeat_checker.h"
#include "tests/simulator/toy_model.h"
#include "tests/simulator/toy_worker.h"
#include "tests/simulator/wire.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// A node, and what its thread and its machine are doing to it.
struct Process {
  enum class Kind { kCoordinator, kServer, kWorker };

  Kind kind;
  PeerId id;
  // A worker's computing side. It outlasts the node, whose messages under way refer to its buffers.
  std::unique_ptr<ToyWorker> work;
  std::unique_ptr<Node> node;  // Null once the process has ended.
  // Joins a worker and the server that it hosts, which are one process of the system.
  Process* sibling = nullptr;
  bool interrupted = false;
  absl::Duration told_at = absl::InfiniteDuration();  // When the node first heard of the interrupt.
  // Until when peers that send to it find its connection closed.
  absl::Duration closed_until;
  absl::Duration frozen_until;
  std::vector<std::function<void()>> backlog;  // What the process does when it thaws.

  bool is_hosted() const { return kind == Kind::kServer && sibling != nullptr; }
};

// Stands in for the shell round the protocol: runs the real nodes as NodeLoop, the servers' main
// and the worker's step loop do, and shows all that they do to the checkers.
class Cluster {
 public:
  // The references must outlive the object. Nothing runs until it is started.
  Cluster(World& world, const Scenario& scenario);

  // Starts a coordinator with its first server. It takes over a crashed job, or else starts anew.
  void StartCoordinator();
  // The arguments are as in Hello.
  Process& StartServer(PeerId hosted_by = 0, bool adds_shard = false);
  // Starts a worker, which may host a server.
  Process& StartWorker();
  // Does what `shoal stop --finish` does.
  void AskToFinish();
  // Does what `shoal scale --servers` does, but for starting servers.
  void AskToScale(int servers);
  // Makes a server's reports say that memory is short, until the job ends. Toy tables are too small
  // for the server to find that itself.
  void RunShortOfMemory(const Process& server) { short_of_memory_ = server.id; }
  // Sets the number of servers for the next coordinator that starts a new job.
  void ResumeOn(int64_t servers) { next_servers_ = servers; }

  // The coordinator and its first server are one process, and crash together. A `silent` crash
  // closes no connection, as when a machine is lost. All three befall a sibling too.
  void Crash(Process& process, bool silent);
  void Freeze(Process& process, absl::Duration duration);
  static void Interrupt(Process& process);
  void ThawAll();

  // The processes of a kind that are running.
  std::vector<Process*> Running(Process::Kind kind);
  Process* Find(PeerId id);
  Process* first_server() { return Find(first_server_); }
  int64_t servers_wanted() const {
    return terms_.wanted_shards > 0 ? terms_.wanted_shards : config_.cluster.servers;
  }
  bool IsLive() const { return terms_.live == terms_.newest; }
  bool IsMoving() const { return moves_.moving(); }
  // Whether the job is training or resizing, with every copy on a server that has not ended or been
  // asked to.
  bool HasAllCopies();
  bool done() const { return done_; }

  Wire& wire() { return wire_; }
  MemoryArchive& archive() { return archive_; }
  const MoveChecker& moves() const { return moves_; }
  History& history() { return history_; }

  // Called with everything that the coordinator's node does, and must do it.
  std::function<void(const std::function<void()>&)> coordinator_meter;
  int64_t coordinator_messages() const { return coordinator_messages_; }

 private:
  Process& Start(Process::Kind kind, std::unique_ptr<Node> node);
  // Puts `action` off while the process is frozen, and drops it once it has ended.
  template <typename Action>
  void Run(Process& process, Action action, const Message* cause = nullptr);
  void Arrive(Message message);
  void Poll(Process& process);
  void Flush(Process& process, const Message* cause);
  void Transmit(Process& sender, Message message);
  void CheckHosting(const Process& server, const ShardSetup& setup);
  void OnOutcome(Process& process);
  void OnJobEnded(const Process& coordinator, const absl::Status& outcome);
  // Ends the node, but not its sibling.
  void End(Process& process, bool silent);
  void Thaw(Process& process);

  World& world_;
  const Scenario& scenario_;
  Config config_;
  ToyModel model_;
  ps::Terms terms_;
  Ledger ledger_;
  History history_;
  Inspector inspector_;
  MemoryArchive archive_;
  MemoryParts parts_{world_, scenario_, archive_};
  Wire wire_;
  std::optional<RepeatChecker> repeats_;
  MoveChecker moves_{world_, scenario_, terms_};

  std::deque<Process> processes_;
  std::vector<Process*> by_id_ = {nullptr, nullptr};
  PeerId first_server_ = 0;
  PeerId short_of_memory_ = 0;
  bool was_short_of_memory_ = false;  // A server has reported that, in this job or an earlier one.
  int64_t next_servers_;
  bool job_is_running_ = false;  // The state in the run's folder, which a crash does not change.
  bool done_ = false;
  int64_t coordinator_messages_ = 0;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_CLUSTER_H_
