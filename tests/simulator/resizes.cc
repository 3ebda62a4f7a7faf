#include "tests/simulator/resizes.h"

#include <algorithm>

#include "ps/shard/shard_node.h"

namespace shoal::simulator {
namespace {

constexpr int kMostServers = 5;

bool HasOnlyEmptyCopies(const Process& server) {
  const auto& node = static_cast<const ps::ShardNode&>(*server.node);
  return node.copy(0) != nullptr && node.copy(0)->version() < 0 &&
         (node.copy(1) == nullptr || node.copy(1)->version() < 0);
}

}  // namespace

Resizes::Resizes(World& world, const Scenario& scenario, Cluster& cluster)
    : world_(world),
      scenario_(scenario),
      cluster_(cluster),
      resizes_left_(scenario.resizes),
      crashes_left_(scenario.resizes > 0 && scenario.faults > 0 ? world.random().OneOf({0, 1, 4})
                                                                : 0),
      next_resize_at_(scenario.resizes > 0 ? world.random().Between(1, 300) : 0) {}

void Resizes::Inject() {
  if (crashes_left_ > 0 && cluster_.IsMoving() && world_.random().Chance(0.05)) CrashANewServer();
  if (resizes_left_ == 0 || cluster_.wire().arrivals() < next_resize_at_ ||
      cluster_.Find(kCoordinator) == nullptr) {
    return;
  }
  --resizes_left_;
  next_resize_at_ =
      cluster_.wire().arrivals() + static_cast<int64_t>(world_.random().Spread(20, 600));
  Resize();
}

void Resizes::Resize() {
  Random& random = world_.random();
  if (random.Chance(0.2)) {
    world_.Count("resize: a server joins for good");
    cluster_.StartServer(/*hosted_by=*/0, /*adds_shard=*/true);
    return;
  }
  // Now and then the number is below the replicas, or not all its servers are started.
  const auto servers = static_cast<int>(
      random.Between(random.Chance(0.1) ? 1 : scenario_.config.cluster.replicas, kMostServers));
  cluster_.AskToScale(servers);
  const int64_t running =
      std::ranges::count(cluster_.Running(Process::Kind::kServer), false, &Process::is_hosted);
  for (int64_t started = running; started < servers && random.Chance(0.95); ++started) {
    cluster_.StartServer();
  }
}

void Resizes::CrashANewServer() {
  for (Process* server : cluster_.Running(Process::Kind::kServer)) {
    if (server->is_hosted() || server == cluster_.first_server() || !HasOnlyEmptyCopies(*server) ||
        cluster_.moves().HasFormerCopies(server->id)) {
      continue;
    }
    --crashes_left_;
    world_.Count("resize: a new server crashes");
    return cluster_.Crash(*server, world_.random().Chance(0.3));
  }
}

}  // namespace shoal::simulator
