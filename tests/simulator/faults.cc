#include "tests/simulator/faults.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace shoal::simulator {
namespace {

using Kind = Process::Kind;

enum MemberFault { kCrash, kLeave, kFreeze, kPartition, kClose, kJoin, kMemberFaults };
enum JobFault {
  kStop,
  kStopAll,
  kFullDisk,
  kDamage,
  kSplit,
  kFinish,
  kHang,
  kShortage,
  kJobFaults
};

// A scenario's mask may leave only faults that are never possible.
constexpr int kMostMisses = 200;

// What each MemberFault is counted as when it befalls a worker that has a shard.
constexpr std::array kHolderFaults = {"holder: crashes", "holder: leaves", "holder: freezes",
                                      "holder: is cut off", "holder: loses its connections"};

bool HostsServer(const Process& worker) {
  return worker.sibling != nullptr && worker.sibling->node;
}

}  // namespace

Faults::Faults(World& world, const Scenario& scenario, Cluster& cluster)
    : world_(world), scenario_(scenario), cluster_(cluster), faults_left_(scenario.faults) {
  const ClusterConfig& config = scenario.config.cluster;
  cluster.StartCoordinator();
  for (int i = 1; i < config.servers + scenario.spares; ++i) cluster.StartServer();
  for (int i = 0; i < config.workers; ++i) cluster.StartWorker();
  next_fault_at_ = world.random().Between(1, 300);
  if (faults_left_ == 0) world.After(absl::Seconds(5), [this] { Heal(); });
  if (scenario.worker_with_other_data) StartWorkerWithOtherData();
  Supervise();
}

// Waits until the job has its first worker, whose data is the job's by definition.
void Faults::StartWorkerWithOtherData() {
  if (cluster_.history().manifest()) return cluster_.StartWorker().work->GiveOtherData();
  world_.After(absl::Milliseconds(10), [this] { StartWorkerWithOtherData(); });
}

void Faults::Inject() {
  // A move is over within few messages, so a fault is often brought forward to fall into it.
  if (!std::exchange(was_moving_, cluster_.IsMoving()) && was_moving_ &&
      world_.random().Chance(0.5)) {
    next_fault_at_ = cluster_.wire().arrivals() + world_.random().Between(0, 30);
  }
  if (faults_left_ == 0 || cluster_.wire().arrivals() < next_fault_at_) return;
  Random& random = world_.random();
  const auto kind = static_cast<int>(random.Between(0, 3 * kMemberFaults + kJobFaults - 1));
  const bool crashes_first = cluster_.IsMoving() && random.Chance(0.2) &&
                             InjectIntoServer(kCrash, cluster_.first_server());
  const bool injected =
      crashes_first || ((scenario_.fault_kinds >> kind & 1) != 0 &&
                        (kind < kMemberFaults       ? InjectIntoWorker(kind)
                         : kind < 3 * kMemberFaults ? InjectIntoServer(kind % kMemberFaults)
                                                    : InjectIntoJob(kind - 3 * kMemberFaults)));
  if (!injected && ++misses_ < kMostMisses) {
    next_fault_at_ = cluster_.wire().arrivals() + 1;
    return;
  }
  misses_ = 0;
  next_fault_at_ = cluster_.wire().arrivals() + static_cast<int64_t>(random.Spread(4, 500));
  if (--faults_left_ == 0) world_.After(random.Seconds(0.5, 5), [this] { Heal(); });
}

bool Faults::InjectIntoWorker(int kind) {
  if (kind == kJoin) {
    world_.Count("worker: joins");
    cluster_.StartWorker();
    return true;
  }
  Process* worker = Pick(Kind::kWorker);
  if (worker == nullptr) return false;
  // The scenario's limits on the faults of servers hold for hosted ones too.
  if (HostsServer(*worker) && kind != kClose) return InjectIntoServer(kind, worker->sibling);
  const absl::Duration outage = Outage(scenario_.config.cluster.worker_timeout_s);
  if (kind == kCrash) {
    world_.Count("worker: crashes");
    cluster_.Crash(*worker, world_.random().Chance(0.3));
  } else if (kind == kLeave) {
    world_.Count("worker: leaves");
    worker->interrupted = true;
  } else if (kind == kFreeze) {
    world_.Count("worker: freezes");
    cluster_.Freeze(*worker, outage);
  } else if (kind == kPartition) {
    world_.Count("worker: is cut off");
    CutOff(*worker, outage);
  } else {
    world_.Count("worker: loses its connections");
    worker->closed_until = world_.now() + world_.random().Seconds(0.01, 0.5);
  }
  return true;
}

bool Faults::InjectIntoServer(int kind, Process* server) {
  Random& random = world_.random();
  if (kind == kJoin) {
    world_.Count("server: joins");
    cluster_.StartServer();
    return true;
  }
  const ServerFaults server_faults = scenario_.server_faults;
  if (server_faults == ServerFaults::kGraceful && kind != kLeave) return false;
  if (server_faults == ServerFaults::kOneAtATime &&
      (world_.now() < quiet_at_ || !cluster_.HasAllCopies())) {
    return false;
  }
  if (server == nullptr) server = Pick(Kind::kServer);
  const bool first = server == cluster_.first_server();
  // A signal to the first server stops the job.
  if (server == nullptr || (first && kind == kLeave)) return false;
  cluster_.history().SetFailingServer(server->id);
  if (server->is_hosted() && static_cast<ps::ShardNode&>(*server->node).copy(0) != nullptr) {
    world_.Count(kHolderFaults[kind]);
  }
  if (server_faults == ServerFaults::kAnything && random.Chance(0.3)) {
    // Servers that were given up on come back, with old copies, just when copies are sought.
    cluster_.ThawAll();
    cluster_.wire().EndPartitions();
  }

  absl::Duration outage = Outage(scenario_.config.cluster.server_timeout_s);
  if (kind == kCrash) {
    world_.Count(first ? "coordinator: crashes" : "server: crashes");
    if (first && cluster_.IsMoving()) world_.Count("resize: the coordinator crashes");
    cluster_.Crash(*server, random.Chance(0.3));
    return true;
  }
  if (kind == kLeave) {
    world_.Count("server: leaves");
    Cluster::Interrupt(*server);
    return true;
  }
  if (kind == kFreeze) {
    const bool whole_process = first && random.Chance(0.7);
    world_.Count(whole_process ? "coordinator: freezes" : "server: freezes");
    cluster_.Freeze(*server, outage);
    if (whole_process) cluster_.Freeze(*cluster_.Find(kCoordinator), outage);
  } else if (kind == kPartition) {
    world_.Count("server: is cut off");
    CutOff(*server, outage);
  } else {
    world_.Count("server: loses its connections");
    outage = random.Seconds(0.01, 0.5);
    server->closed_until = world_.now() + outage;
  }
  quiet_at_ = world_.now() + outage + absl::Seconds(1);
  return true;
}

bool Faults::InjectIntoJob(int kind) {
  Random& random = world_.random();
  if (kind == kStop || kind == kStopAll) {
    Process* coordinator = cluster_.Find(kCoordinator);
    if (coordinator == nullptr || coordinator->interrupted) return false;
    // A server that has not heard from the coordinator for long does not wait for it.
    if (kind == kStopAll && scenario_.server_faults == ServerFaults::kOneAtATime &&
        (world_.now() < quiet_at_ || !cluster_.HasAllCopies())) {
      return false;
    }
    world_.Count(kind == kStop ? "job: is stopped" : "job: all processes are asked to end");
    coordinator->interrupted = true;
    cluster_.ResumeOn(random.Between(scenario_.config.cluster.replicas, 4));
    if (kind == kStop) return true;
    for (const Kind members : {Kind::kServer, Kind::kWorker}) {
      for (Process* member : cluster_.Running(members)) {
        if (member != cluster_.first_server()) member->interrupted = true;
      }
    }
    return true;
  }
  if (kind == kFinish) {
    // A job whose steps were all skipped has no model to finish with.
    const bool may_finish = scenario_.poisoned_steps == 0 && random.Chance(0.2);
    if (!may_finish || cluster_.Find(kCoordinator) == nullptr) return false;
    cluster_.AskToFinish();
    return true;
  }
  if (kind == kShortage) {
    const Process* server = scenario_.tables.empty() ? nullptr : Pick(Kind::kServer);
    if (server == nullptr) return false;
    cluster_.RunShortOfMemory(*server);
    cluster_.ResumeOn(random.Between(scenario_.config.cluster.replicas, 4));
    return true;
  }
  if (kind == kHang) {
    Process* worker = Pick(Kind::kWorker);
    if (worker == nullptr) return false;
    // A hung holder's server would leave at a moment that may be another's turn to fail.
    if (HostsServer(*worker) && scenario_.server_faults == ServerFaults::kOneAtATime) return false;
    world_.Count("worker: hangs");
    worker->work->Hang();
    return true;
  }
  if (scenario_.server_faults != ServerFaults::kAnything) return false;
  if (kind == kFullDisk) {
    world_.Count("disk: fills up");
    cluster_.history().SetFull(true);
    world_.After(random.Seconds(0.1, 3), [this] { cluster_.history().SetFull(false); });
  } else if (kind == kDamage) {
    if (!cluster_.archive().DamageNewest()) return false;
    world_.Count("disk: damages a checkpoint");
  } else {
    world_.Count("network: splits in two");
    auto side = [sides = random.Bits()](PeerId peer) { return sides >> peer % 64 & 1; };
    cluster_.wire().Partition([side](PeerId from, PeerId to) { return side(from) != side(to); },
                              Outage(scenario_.config.cluster.server_timeout_s));
  }
  return true;
}

Process* Faults::Pick(Kind kind) {
  const std::vector<Process*> running = cluster_.Running(kind);
  if (running.empty()) return nullptr;
  Process* process = running[world_.random().Between(0, std::ssize(running) - 1)];
  if (world_.tracing()) world_.Trace(absl::StrCat("picked process ", process->id));
  return process;
}

absl::Duration Faults::Outage(double timeout) {
  Random& random = world_.random();
  return random.Chance(0.4) ? random.Seconds(0.02, timeout) : random.Seconds(timeout, 4 * timeout);
}

void Faults::CutOff(const Process& process, absl::Duration duration) {
  Random& random = world_.random();
  // The cut goes one way or both: from everyone, from the coordinator, or from all but it.
  const int64_t ways = random.Between(1, 3);
  const int64_t from_whom = random.Between(1, 3);
  auto among = [from_whom](PeerId other) { return (from_whom & (other == kCoordinator ? 1 : 2)); };
  auto inside = [&process](PeerId peer) {
    return peer == process.id || (process.sibling != nullptr && peer == process.sibling->id);
  };
  cluster_.wire().Partition(
      [=](PeerId from, PeerId to) {
        return ((ways & 1) && inside(from) && among(to)) ||
               ((ways & 2) && inside(to) && among(from));
      },
      duration);
}

void Faults::Supervise() {
  world_.After(world_.random().Seconds(0.1, 1), [this] {
    Supervise();
    auto now = [this] { return healed_ || world_.random().Chance(0.6); };
    if (cluster_.Find(kCoordinator) == nullptr) {
      if (now()) cluster_.StartCoordinator();
      return;
    }
    const bool starts_servers = scenario_.replaces_leavers || !cluster_.IsLive();
    for (int64_t servers =
             std::ranges::count(cluster_.Running(Kind::kServer), false, &Process::is_hosted);
         starts_servers && servers < cluster_.servers_wanted() && now(); ++servers) {
      cluster_.StartServer();
    }
    if (cluster_.Running(Kind::kWorker).empty() && now()) cluster_.StartWorker();
  });
}

void Faults::Heal() {
  world_.Count("run: outlasts its faults");
  healed_ = true;
  cluster_.ThawAll();
  cluster_.wire().EndPartitions();
  cluster_.wire().EndFaults();
  cluster_.history().SetFull(false);
  world_.After(scenario_.time_to_finish, [this] {
    world_.Fail(absl::StrCat("no progress: the job is at step ", cluster_.history().last_step(),
                             ", ", absl::FormatDuration(scenario_.time_to_finish),
                             " after the faults stopped"));
  });
}

}  // namespace shoal::simulator
