#include "tests/simulator/cluster.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/config/file/config_file.h"
#include "common/config/shard_policy.h"
#include "ps/coordinator/coordinator.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard_node.h"
#include "tests/simulator/describe.h"
#include "tests/simulator/toy_device_store.h"
#include "worker/client/worker_node.h"

namespace shoal::simulator {
namespace {

using Kind = Process::Kind;

constexpr absl::Duration kJoinTimeout = absl::Minutes(10);
constexpr absl::Duration kTimeBetweenThreads = absl::Microseconds(20);
// The sender of a command, which is no process here.
constexpr PeerId kCommand = ~PeerId{0} / 2;

Hello HelloOf(Role role, PeerId id) {
  return {role, "toy", "toy", static_cast<int64_t>(id), absl::StrCat(id)};
}

bool IsOnDevices(const Message& message) {
  return std::visit(
      [](const auto& body) {
        if constexpr (requires { body.packing; }) return body.packing.on_devices;
        return false;
      },
      message.body);
}

bool IsShortage(const absl::Status& outcome) {
  return absl::IsResourceExhausted(outcome) &&
         absl::StrContains(outcome.message(), "running out of memory");
}

// A worker makes its offer only once the server that it hosts has joined, or has ended.
bool AwaitsItsServer(const Process& worker) {
  const Node* server = worker.sibling != nullptr ? worker.sibling->node.get() : nullptr;
  return server != nullptr && !static_cast<const ps::ShardNode*>(server)->enrolled();
}

// The same config in fewer lines. Parsing them all at every join would take most of a seed's time.
std::string WithoutDefaults(const std::string& yaml) {
  static const auto* const defaults =
      new std::set<std::string, std::less<>>(absl::StrSplit(ConfigYaml({}), '\n'));
  std::string shorter;
  std::string_view section;
  for (const std::string_view line : absl::StrSplit(yaml, '\n')) {
    if (!line.starts_with(' ') && line.ends_with(':')) {
      section = line;
    } else if (!defaults->contains(line)) {
      if (!section.empty()) absl::StrAppend(&shorter, std::exchange(section, {}), "\n");
      absl::StrAppend(&shorter, line, "\n");
    }
  }
  return shorter;
}

}  // namespace

Cluster::Cluster(World& world, const Scenario& scenario)
    : world_(world),
      scenario_(scenario),
      config_(scenario.config),
      model_(scenario),
      ledger_(model_, config_.train.deterministic),
      history_(world, scenario, model_, ledger_, terms_),
      inspector_(world, scenario, model_, ledger_, history_),
      archive_(world, scenario, history_, terms_),
      wire_(world, scenario, [this](Message message) { Arrive(std::move(message)); }),
      next_servers_(config_.cluster.servers) {
  // A read in shared memory may be torn, and is then rightly asked for again.
  if (scenario.lossless() && config_.cluster.transport == Transport::kTcp) repeats_.emplace(world);
}

template <typename Action>
void Cluster::Run(Process& process, Action action, const Message* cause) {
  if (!process.node) return;
  if (world_.now() < process.frozen_until) {
    process.backlog.push_back([this, &process, action] { Run(process, action); });
    return;
  }
  auto act = [&] {
    process.node->Tick(absl::UnixEpoch() + world_.now());
    action();
  };
  if (process.kind == Kind::kCoordinator && coordinator_meter) {
    coordinator_meter(act);
  } else {
    act();
  }
  if (process.work && !process.node->outcome() && !AwaitsItsServer(process)) {
    process.work->Continue();
  }
  Flush(process, cause);
  if (process.node->outcome()) OnOutcome(process);
}

void Cluster::StartCoordinator() {
  const bool takes_over = std::exchange(job_is_running_, true);
  ps::Terms terms = terms_;
  if (!takes_over) {
    ++terms.job;
    if (scenario_.buckets > 0 && next_servers_ != config_.cluster.servers &&
        archive_.newest_step() > 0) {
      world_.Count("tables: are resumed on another number of servers");
    }
    config_.cluster.servers = next_servers_;
  }
  first_server_ = StartServer().id;
  Start(Kind::kCoordinator,
        std::make_unique<ps::Coordinator>(
            config_,
            ps::CoordinatorOptions{"toy", first_server_, terms, takes_over, history_.manifest()},
            history_, archive_));
}

Process& Cluster::StartServer(PeerId hosted_by, bool adds_shard) {
  const PeerId id = by_id_.size();
  Hello hello = HelloOf(Role::kServer, id);
  hello.hosted_by = hosted_by;
  hello.adds_shard = adds_shard;
  auto node = std::make_unique<ps::ShardNode>(
      id, hello, kJoinTimeout, hosted_by != 0 ? MakeToyDeviceStore : ps::HostStoreFactory(1),
      ps::TableResources(), parts_.ForNewServer());
  node->SetCoordinator("coordinator");
  return Start(Kind::kServer, std::move(node));
}

void Cluster::AskToFinish() {
  Process& coordinator = *by_id_[kCoordinator];
  history_.AllowEarlyFinish();
  Run(coordinator, [&coordinator] {
    coordinator.node->Receive({kCommand, kCoordinator, 0, 0, StopRequest{/*finish=*/true}});
  });
}

void Cluster::AskToScale(int servers) {
  Process& coordinator = *by_id_[kCoordinator];
  Run(coordinator, [&coordinator, servers] {
    coordinator.node->Receive({kCommand, kCoordinator, 0, 0, ScaleRequest{servers}});
  });
}

Process& Cluster::StartWorker() {
  const PeerId id = by_id_.size();
  auto node = std::make_unique<worker::WorkerNode>(id, HelloOf(Role::kWorker, id), kJoinTimeout);
  node->SetCoordinator("coordinator");
  worker::WorkerNode& worker_node = *node;
  Process& worker = Start(Kind::kWorker, std::move(node));
  worker.work = std::make_unique<ToyWorker>(
      world_, scenario_, model_, inspector_, worker_node,
      [this, &worker](absl::Duration delay, std::function<void()> action) {
        world_.After(delay, [this, &worker, action = std::move(action)] { Run(worker, action); });
      });
  if (scenario_.hosting_share > 0 && !WhyShardsStayOnHost(config_) &&
      world_.random().Chance(scenario_.hosting_share)) {
    worker.sibling = &StartServer(id);
    worker.sibling->sibling = &worker;
    worker_node.SetHostedShard(worker.sibling->id);
  }
  return worker;
}

Process& Cluster::Start(Kind kind, std::unique_ptr<Node> node) {
  const PeerId id = node->id();
  Process& process = processes_.emplace_back(Process{kind, id, nullptr, std::move(node)});
  if (id == by_id_.size()) by_id_.emplace_back();
  by_id_[id] = &process;
  Poll(process);
  return process;
}

void Cluster::Poll(Process& process) {
  Run(process, [this, &process] {
    world_.After(scenario_.tick, [this, &process] { Poll(process); });
    if (process.interrupted) {
      process.told_at = std::min(process.told_at, world_.now());
      process.node->Interrupt();
    }
    if (process.kind == Kind::kCoordinator || job_is_running_) return;
    // A member that missed the end of its job leaves, as JoinTarget would make it.
    auto& member = static_cast<Member&>(*process.node);
    if (member.config() && member.coordinator_silent()) member.Leave(absl::OkStatus());
  });
}

void Cluster::Arrive(Message message) {
  Process* receiver = Find(message.to);
  if (receiver == nullptr) return;
  if (world_.now() < receiver->frozen_until) {
    receiver->backlog.emplace_back([this, message = std::move(message)] { Arrive(message); });
    return;
  }
  if (world_.tracing()) world_.Trace(Describe(message));
  if (message.to == kCoordinator) ++coordinator_messages_;
  if (repeats_ && !IsOnDevices(message)) repeats_->OnArrived(message);
  Run(*receiver, [receiver, &message] { receiver->node->Receive(message); }, &message);
  moves_.OnArrived(message);
}

void Cluster::Flush(Process& process, const Message* cause) {
  Node& node = *process.node;
  for (auto messages = node.TakeMessages(); !messages.empty(); messages = node.TakeMessages()) {
    for (Message& message : messages) {
      if (message.to == kCommand) continue;
      inspector_.OnSent(message, cause);
      moves_.OnSent(message);
      // A message on the devices moves no bytes, so a repeat costs nothing.
      if (repeats_ && !IsOnDevices(message)) repeats_->OnSent(message);
      Transmit(process, std::move(message));
    }
  }
  for (const std::string& note : node.TakeLogLines()) {
    if (world_.tracing()) world_.Trace(absl::StrCat(process.id, " says: ", note));
  }
  if (process.kind == Kind::kServer) inspector_.Inspect(static_cast<ps::ShardNode&>(node));
}

void Cluster::Transmit(Process& sender, Message message) {
  if (message.from == kCoordinator) ++coordinator_messages_;
  if (auto* welcome = std::get_if<Welcome>(&message.body)) {
    welcome->config_yaml = WithoutDefaults(welcome->config_yaml);
  }
  if (auto* report = std::get_if<ShardReport>(&message.body);
      report != nullptr && sender.id == short_of_memory_) {
    report->shortage = {.table_bytes = 1 << 30, .free_bytes = 1 << 20};
    was_short_of_memory_ = true;
  }
  if (const auto* setup = std::get_if<ShardSetup>(&message.body)) {
    CheckHosting(*by_id_.at(message.to), *setup);
  }
  if (sender.sibling != nullptr && sender.sibling->id == message.to) {
    return world_.After(kTimeBetweenThreads, [this, message] { Arrive(message); });
  }
  if (IsOnDevices(message)) return world_.Fail("this leaves its process: " + Describe(message));
  if (sender.node->routes().contains(message.to)) {
    if (scenario_.servers_are_apart && sender.kind == Kind::kServer && message.to != kCoordinator) {
      return world_.Count("resize: a server cannot reach its giver");
    }
    if (world_.now() >= sender.closed_until) wire_.Send(std::move(message));
    return;
  }
  // Without a route, the sender can only answer on a connection that the receiver has made.
  const Process* receiver = by_id_.at(message.to);
  if (receiver == nullptr) return world_.Fail("sent to nobody: " + Describe(message));
  if (world_.now() < receiver->closed_until ||
      (receiver->node && !receiver->node->routes().contains(sender.id))) {
    return sender.node->PeerLost(message.to);
  }
  wire_.Send(std::move(message));
}

void Cluster::CheckHosting(const Process& server, const ShardSetup& setup) {
  if (setup.slot < 0) return;
  if (!server.is_hosted()) {
    if (scenario_.lossless() && scenario_.hosting_share == 1 &&
        setup.slot < config_.cluster.workers) {
      world_.Fail(absl::StrCat("shard ", setup.slot, " is on the host, though a worker has room"));
    }
  } else if (setup.sources[0] == server.id) {
    world_.Count(setup.servers.size() == 1 ? "holder: keeps the only copy into a new term"
                                           : "holder: keeps its copies into a new term");
  } else if (setup.sources[0] == kCoordinator) {
    world_.Count("holder: is filled from a checkpoint");
  } else if (setup.sources[0] != 0) {
    world_.Count("holder: is filled by a neighbour");
  }
}

void Cluster::OnOutcome(Process& process) {
  const absl::Status outcome = *process.node->outcome();
  // A stop that could not be saved says so, and the members of a stopped job may meet the next.
  const bool excused =
      (absl::IsUnavailable(outcome) && scenario_.server_faults != ServerFaults::kGraceful &&
       outcome.message().starts_with("stopped after")) ||
      (absl::IsAborted(outcome) && process.kind != Kind::kCoordinator) ||
      (was_short_of_memory_ && IsShortage(outcome)) ||
      (process.work && process.work->Explains(outcome));
  if (!outcome.ok() && !absl::IsCancelled(outcome) && !excused) {
    world_.Fail(absl::StrCat("process ", process.id, " failed: ", outcome.ToString()));
  }
  if (world_.tracing()) world_.Trace(absl::StrCat(process.id, " ends: ", outcome.ToString()));
  if (process.kind == Kind::kCoordinator) {
    OnJobEnded(process, outcome);
  } else if (process.id == first_server_) {
    first_server_ = 0;  // Only its thread has ended.
  } else if (process.kind == Kind::kWorker) {
    Interrupt(process);  // A server that it hosts stays for a checkpoint.
  }
  End(process, /*silent=*/false);
}

void Cluster::OnJobEnded(const Process& coordinator, const absl::Status& outcome) {
  job_is_running_ = false;
  short_of_memory_ = 0;
  done_ = outcome.ok();
  if (done_ && !history_.finished()) world_.Fail("the job is done without having finished");
  if ((absl::IsCancelled(outcome) || IsShortage(outcome)) &&
      scenario_.server_faults == ServerFaults::kGraceful &&
      archive_.newest_step() != history_.last_step()) {
    world_.Fail("the job stopped without a checkpoint of its last step");
  }
  if (IsShortage(outcome)) return world_.Count("tables: a shortage of memory ends the job");
  if (absl::StrContains(outcome.message(), "no space") &&
      archive_.failed_at() < coordinator.told_at) {
    world_.Fail("a stop blames the disk without having tried it");
  }
}

void Cluster::Crash(Process& process, bool silent) {
  End(process, silent);
  if (process.sibling != nullptr) End(*process.sibling, silent);
}

void Cluster::Interrupt(Process& process) {
  process.interrupted = true;
  if (process.sibling != nullptr) process.sibling->interrupted = true;
}

void Cluster::End(Process& process, bool silent) {
  if (!process.node) return;
  process.node.reset();
  process.backlog.clear();
  wire_.Forget(process.id);
  if (!silent) process.closed_until = absl::InfiniteDuration();
  if (process.kind == Kind::kCoordinator) {
    archive_.Close();
    if (Process* server = first_server()) Crash(*server, silent);
  } else if (process.id == first_server_) {
    Crash(*by_id_[kCoordinator], silent);
  }
}

void Cluster::Freeze(Process& process, absl::Duration duration) {
  for (Process* part : {&process, process.sibling}) {
    if (part == nullptr) continue;
    part->frozen_until = world_.now() + duration;
    world_.After(duration, [this, part] { Thaw(*part); });
  }
}

void Cluster::Thaw(Process& process) {
  if (world_.now() < process.frozen_until) return;
  for (const auto& action : std::exchange(process.backlog, {})) {
    if (process.node) action();
  }
}

void Cluster::ThawAll() {
  for (Process& process : processes_) {
    if (world_.now() < process.frozen_until) Freeze(process, absl::ZeroDuration());
  }
}

std::vector<Process*> Cluster::Running(Kind kind) {
  std::vector<Process*> running;
  for (Process& process : processes_) {
    if (process.node && process.kind == kind) running.push_back(&process);
  }
  return running;
}

Process* Cluster::Find(PeerId id) {
  Process* process = by_id_[id];
  return process != nullptr && process->node ? process : nullptr;
}

bool Cluster::HasAllCopies() {
  auto stays = [this](const Endpoint& slot) {
    return Find(slot.id) != nullptr && !Find(slot.id)->interrupted;
  };
  const std::optional<std::vector<Endpoint>> givers = moves_.IntactGivers();
  return Find(kCoordinator) != nullptr &&
         (IsLive() || (givers && std::ranges::all_of(*givers, stays))) &&
         std::ranges::all_of(inspector_.slots(), stays);
}

}  // namespace shoal::simulator
