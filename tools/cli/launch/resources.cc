#include "tools/cli/launch/resources.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace shoal::cli {
namespace {

// Where the share of `index` begins when `total` things are divided among `processes`.
int64_t ShareBegin(int64_t total, int64_t processes, int64_t index) {
  return total * index / processes;
}

int64_t ShareSize(int64_t total, int64_t processes, int64_t index) {
  return std::max<int64_t>(
      1, ShareBegin(total, processes, index + 1) - ShareBegin(total, processes, index));
}

// A process's place among those of its kind on its node.
struct Place {
  int64_t index = 0;
  int64_t processes = 0;
};

// Returns the place of process `index` among `count` processes.
Place PlaceOf(int index, int64_t count, absl::FunctionRef<int(int)> node_of) {
  Place place;
  for (int other = 0; other < std::max<int64_t>(count, index + 1); ++other) {
    if (node_of(other) != node_of(index)) continue;
    if (other < index) ++place.index;
    ++place.processes;
  }
  return place;
}

}  // namespace

absl::StatusOr<Resources> Resources::Create(const Config& config, int cores,
                                            const std::vector<int>& gpus,
                                            std::optional<Allocation> allocation) {
  Resources resources;
  resources.cluster_ = config.cluster;
  // A script has one GPU.
  if (config.model.is_external()) resources.cluster_.gpus_per_worker = 1;
  const int64_t gpus_per_worker = resources.cluster_.gpus_per_worker.value_or(1);
  resources.cores_ = allocation ? allocation->cores : std::vector{cores};
  resources.gpus_.assign(resources.cores_.size(), gpus);
  const bool counted = !gpus.empty() && allocation && !allocation->gpus.empty();
  std::vector<int64_t> turns;
  for (size_t node = 0; node < resources.cores_.size(); ++node) {
    std::vector<int>& own = resources.gpus_[node];
    if (counted && allocation->gpus[node] != std::ssize(own)) {
      own.resize(allocation->gpus[node]);
      std::iota(own.begin(), own.end(), 0);
    }
    turns.push_back(gpus.empty() ? 1 : std::ssize(own) / gpus_per_worker);
  }
  for (int64_t turn = 0, most = std::ranges::max(turns); turn < most; ++turn) {
    for (int node = 0; node < std::ssize(turns); ++node) {
      if (turn < turns[node]) resources.worker_nodes_.push_back(node);
    }
  }
  if (resources.worker_nodes_.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("cluster.gpus_per_worker"), " is ", gpus_per_worker, ", but ",
                     counted ? "no node has that many GPUs"
                             : "this machine has " + Counted(std::ssize(gpus), "GPU")));
  }
  resources.allocation_ = std::move(allocation);
  resources.server_nodes_.resize(turns.size());
  std::iota(resources.server_nodes_.begin(), resources.server_nodes_.end(), 0);
  std::ranges::stable_partition(resources.server_nodes_, [&](int node) {
    return turns[node] > 0 || (node == 0 && !resources.on_login_node());
  });
  return resources;
}

int Resources::NodeOfServer(int index) const {
  const int turn = on_login_node() ? index - 1 : index;
  return turn < 0 ? kLoginNode : server_nodes_[turn % server_nodes_.size()];
}

int Resources::ServersBeside(int workers) const {
  std::set<int> nodes;
  for (int index = 0; index < workers; ++index) nodes.insert(NodeOfWorker(index));
  if (nodes.size() <= 1) return 1;
  nodes.insert(NodeOfServer(0));
  return static_cast<int>(nodes.size());
}

std::vector<std::string> Resources::ServerFlags(int index, int servers) const {
  const Place place = PlaceOf(index, servers, [this](int i) { return NodeOfServer(i); });
  // A first server on a login node takes no more threads than it would on the job's first node.
  const int cores = cores_[std::max(NodeOfServer(index), 0)];
  return {absl::StrCat("--threads=", ShareSize(cores, place.processes, place.index))};
}

std::vector<std::string> Resources::WorkerFlags(int index, int workers) const {
  const Place place = PlaceOf(index, workers, [this](int i) { return NodeOfWorker(i); });
  const int node = NodeOfWorker(index);
  std::vector<std::string> flags = {
      absl::StrCat("--threads=", ShareSize(cores_[node], place.processes, place.index))};
  const std::vector<int>& gpus = gpus_[node];
  if (gpus.empty()) return flags;
  const int64_t total = std::ssize(gpus);
  const int64_t count =
      cluster_.gpus_per_worker.value_or(ShareSize(total, place.processes, place.index));
  const int64_t first = cluster_.gpus_per_worker ? place.index * count
                                                 : ShareBegin(total, place.processes, place.index);
  // A worker that gets all the GPUs makes the same choice itself, and can say why.
  if (count == total) return flags;
  std::vector<int> own;
  own.reserve(count);
  for (int64_t i = 0; i < count; ++i) own.push_back(gpus[(first + i) % total]);
  flags.push_back("--device=cuda:" + absl::StrJoin(own, ","));
  return flags;
}

}  // namespace shoal::cli
