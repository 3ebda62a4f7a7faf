#include "tests/simulator/prediction/prediction.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/protocol/transfer.h"
#include "ps/coordinator/coordinator.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard_node.h"
#include "tests/simulator/prediction/machine_links.h"
#include "tests/simulator/prediction/miniature.h"
#include "tests/simulator/prediction/paced_worker.h"
#include "tests/simulator/prediction/shared_cores.h"
#include "tests/simulator/prediction/step_log.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {
namespace {

// The coordinator measures the workers in these steps.
constexpr int64_t kWarmSteps = 3;
constexpr absl::Duration kTickInterval = absl::Milliseconds(20);  // As in NodeLoop.
// Network divides this many connections among a worker's servers, and gives each at least one.
constexpr int kConnections = 4;
constexpr absl::Duration kJoinTimeout = absl::Minutes(10);
constexpr PeerId kFirstServer = kCoordinator + 1;

Config ConfigOf(const PlannedJob& job) {
  Config config = ToyConfig();
  config.cluster.workers = job.workers;
  config.cluster.servers = job.servers;
  config.cluster.mode = job.max_staleness > 0 ? Mode::kAsync : Mode::kSync;
  config.cluster.max_staleness = job.max_staleness;
  config.cluster.wire = WireFormat::kFp32;  // The Miniature stands for the planned format.
  config.train.global_batch_size = job.batch;
  config.checkpoint.every_steps = config.train.max_steps = INT32_MAX;
  return config;
}

// Runs nodes as their processes would. Each has one thread for its messages, which takes the
// planned time over them.
class PlannedCluster {
 public:
  explicit PlannedCluster(const PlannedJob& job);

  absl::StatusOr<double> StepSeconds();

 private:
  struct Process {
    std::unique_ptr<PacedWorker> work;  // Null unless the process is a worker.
    std::unique_ptr<Node> node;
    int machine = 0;
    absl::Duration busy_until;
    // The rest is for servers, whose updates run beside that thread, from chunk to chunk.
    const ps::ShardNode* server = nullptr;
    int64_t version = 0;
    absl::Duration update_began = -absl::InfiniteDuration();
  };

  Process& Find(PeerId id) { return processes_[id - kCoordinator]; }
  template <typename Kind, typename... Arguments>
  Kind& AddMember(Role role, int64_t machine, Arguments... arguments);
  void AddWorker(int64_t machine);
  void Poll(Process& process);
  template <typename Action>
  void Run(Process& process, const Action& action);
  void Send(Process& sender, Message message);
  void Transmit(Message message);
  void Arrive(Message message);
  // Keeps the process's thread busy for `seconds` more, and returns when it will be free.
  absl::Duration Occupy(Process& process, double seconds);
  // When the server's last update has passed `chunk`.
  absl::Duration UpdatedAt(const Process& server, int chunk) const;

  const PlannedJob& job_;
  const Miniature model_;
  World world_{/*seed=*/0, /*trace=*/nullptr};
  MachineLinks links_;
  std::optional<SharedCores> cores_;
  StepLog log_;
  std::deque<Process> processes_;  // In the order of their ids.
  // The key is the sender, the receiver and the connection's number.
  absl::node_hash_map<std::tuple<PeerId, PeerId, int>, MachineLinks::Connection> connections_;
};

PlannedCluster::PlannedCluster(const PlannedJob& job)
    : job_(job),
      model_(job),
      links_(world_, static_cast<int>(job.workers + job.servers), job.link_mbit * 1e6 / 8,
             absl::Seconds(job.latency_seconds)) {
  if (job.shared_cores > 0) cores_.emplace(world_, job.shared_cores);
  processes_.push_back(
      {.node = std::make_unique<ps::Coordinator>(
           ConfigOf(job), ps::CoordinatorOptions{"planned", kFirstServer, {1}}, log_, log_)});
  for (int64_t shard = 0; shard < job.servers; ++shard) {
    const int64_t machine = job.separate_servers ? job.workers + shard : shard % job.workers;
    const auto& server = AddMember<ps::ShardNode>(Role::kServer, machine, ps::HostStoreFactory(1));
    processes_.back().server = &server;
  }
  Find(kCoordinator).machine = Find(kFirstServer).machine;
  for (int64_t machine = 0; machine < job.workers; ++machine) AddWorker(machine);
  for (Process& process : processes_) Poll(process);
}

template <typename Kind, typename... Arguments>
Kind& PlannedCluster::AddMember(Role role, int64_t machine, Arguments... arguments) {
  const PeerId id = kCoordinator + processes_.size();
  const Hello hello{role, "planned", absl::StrCat("machine ", machine), static_cast<int64_t>(id),
                    absl::StrCat(id)};
  auto node = std::make_unique<Kind>(id, hello, kJoinTimeout, std::move(arguments)...);
  node->SetCoordinator("coordinator");
  Kind& member = *node;
  processes_.push_back({.node = std::move(node), .machine = static_cast<int>(machine)});
  return member;
}

void PlannedCluster::AddWorker(int64_t machine) {
  auto& node = AddMember<worker::WorkerNode>(Role::kWorker, machine);
  Process& process = processes_.back();
  process.work = std::make_unique<PacedWorker>(
      job_, model_, world_.random(), node,
      [this, &process](double seconds, std::function<void()> action) {
        auto done = [this, &process, action = std::move(action)] { Run(process, action); };
        return cores_ ? cores_->Run(seconds, done) : world_.After(absl::Seconds(seconds), done);
      });
}

void PlannedCluster::Poll(Process& process) {
  Run(process, [] {});
  world_.After(kTickInterval, [this, &process] { Poll(process); });
}

template <typename Action>
void PlannedCluster::Run(Process& process, const Action& action) {
  Node& node = *process.node;
  node.Tick(absl::UnixEpoch() + world_.now());
  action();
  if (node.outcome()) return world_.Fail(absl::StrCat("a process ended: ", *node.outcome()));
  if (process.work) process.work->Continue();
  const ps::Shard* shard = process.server != nullptr ? process.server->copy(0) : nullptr;
  if (shard != nullptr && shard->version() > process.version) {
    process.version = shard->version();
    const int last_chunk = shard->layout().chunks() - 1;
    process.update_began = std::max(world_.now(), UpdatedAt(process, last_chunk));
  }
  for (Message& message : node.TakeMessages()) Send(process, std::move(message));
}

absl::Duration PlannedCluster::Occupy(Process& process, double seconds) {
  return process.busy_until = std::max(process.busy_until, world_.now()) + absl::Seconds(seconds);
}

absl::Duration PlannedCluster::UpdatedAt(const Process& server, int chunk) const {
  const int chunks = ChunkLayout::IndexInShard(chunk, static_cast<int>(job_.servers)) + 1;
  return server.update_began + absl::Seconds(chunks * model_.chunk_size() / job_.update_rate);
}

void PlannedCluster::Send(Process& sender, Message message) {
  if (auto* order = std::get_if<WorkerOrder>(&message.body)) {
    order->credit_bytes = model_.Credit(order->credit_bytes);
  }
  absl::Duration leaves_at = world_.now();
  const std::optional<int> chunk = ChunkOf(message.body);
  // Whatever is said of a chunk waits in the same way, so that no inquiry overtakes a request.
  if (chunk && sender.work) {
    auto* push = std::get_if<Push>(&message.body);
    const bool packs = push != nullptr && push->lease.kind == LeaseKind::kTrain;
    leaves_at = Occupy(sender, packs ? model_.ValuesOf(push->values) / job_.copy_rate : 0);
  } else if (chunk && sender.server != nullptr) {
    leaves_at = std::max(leaves_at, UpdatedAt(sender, *chunk));
  }
  world_.After(leaves_at - world_.now(),
               [this, message = std::move(message)]() mutable { Transmit(std::move(message)); });
}

// Returns the payload of a message that is part of a step, or else null.
const Payload* TimedPayloadOf(const Message& message) {
  const auto* push = std::get_if<Push>(&message.body);
  const bool initial = push != nullptr && push->lease.kind == LeaseKind::kInitialize;
  return initial ? nullptr : PayloadOf(message.body);
}

void PlannedCluster::Transmit(Message message) {
  const int from = Find(message.from).machine;
  const int to = Find(message.to).machine;
  if (from == to) return Arrive(std::move(message));
  const auto servers = static_cast<int>(job_.servers);
  const int number = ChunkLayout::IndexInShard(ChunkOf(message.body).value_or(0), servers) %
                     ((kConnections + servers - 1) / servers);
  MachineLinks::Connection& connection =
      connections_.try_emplace({message.from, message.to, number}, from, to).first->second;
  const int64_t bytes = TimedPayloadOf(message) != nullptr ? model_.BytesOf(message.body) : 0;
  links_.Send(connection, bytes,
              [this, message = std::move(message)]() mutable { Arrive(std::move(message)); });
}

void PlannedCluster::Arrive(Message message) {
  Process& receiver = Find(message.to);
  double seconds = job_.message_seconds;
  if (const Payload* payload = TimedPayloadOf(message)) {
    seconds += model_.ValuesOf(*payload) / (receiver.work ? job_.copy_rate : job_.sum_rate);
  }
  world_.After(Occupy(receiver, seconds) - world_.now(),
               [this, &receiver, message = std::move(message)] {
                 Run(receiver, [&] { receiver.node->Receive(message); });
               });
}

absl::StatusOr<double> PlannedCluster::StepSeconds() {
  const int64_t warm = kWarmSteps + job_.max_staleness;
  const std::vector<double>& seconds = log_.seconds();
  while (std::ssize(seconds) < warm + job_.steps) {
    world_.RunNext();
    if (!world_.failure().empty()) return absl::AbortedError(world_.failure());
    if (world_.now() > absl::Hours(std::ssize(seconds) + 1)) {
      return absl::DeadlineExceededError("a step takes over an hour; check the costs' units");
    }
  }
  return (seconds[warm + job_.steps - 1] - seconds[warm - 1]) / static_cast<double>(job_.steps);
}

}  // namespace

absl::StatusOr<double> PredictStepSeconds(const PlannedJob& job) {
  return PlannedCluster(job).StepSeconds();
}

}  // namespace shoal::simulator
