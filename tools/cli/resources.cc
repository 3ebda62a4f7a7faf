#include "tools/cli/resources.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace shoal {
namespace {

// Where the share of `index` begins when `total` things are dealt to `takers`.
int64_t ShareBegin(int64_t total, int64_t takers, int64_t index) { return total * index / takers; }

int64_t ShareSize(int64_t total, int64_t takers, int64_t index) {
  return std::max<int64_t>(1,
                           ShareBegin(total, takers, index + 1) - ShareBegin(total, takers, index));
}

}  // namespace

absl::StatusOr<Resources> Resources::Create(const Config& config, int cores, std::vector<int> gpus,
                                            std::optional<Allocation> allocation) {
  if (!gpus.empty() && config.cluster.gpus_per_worker.value_or(1) > std::ssize(gpus)) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("cluster.gpus_per_worker"), " is ", *config.cluster.gpus_per_worker,
        ", but this machine has ", Counted(std::ssize(gpus), "GPU")));
  }
  Resources resources;
  resources.cluster_ = config.cluster;
  resources.cores_ = allocation ? allocation->cores : std::vector{cores};
  resources.allocation_ = std::move(allocation);
  resources.gpus_ = std::move(gpus);
  return resources;
}

Resources::Seat Resources::SeatOf(int index, int64_t count) const {
  const int64_t nodes = std::ssize(cores_);
  return {index / nodes, std::max<int64_t>(1, (count - NodeOf(index) + nodes - 1) / nodes)};
}

std::vector<std::string> Resources::ServerFlags(int index) const {
  const Seat seat = SeatOf(index, cluster_.servers);
  return {absl::StrCat("--threads=", ShareSize(cores_[NodeOf(index)], seat.takers, seat.index))};
}

std::vector<std::string> Resources::WorkerFlags(int index, int workers) const {
  const Seat seat = SeatOf(index, workers);
  std::vector<std::string> flags = {
      absl::StrCat("--threads=", ShareSize(cores_[NodeOf(index)], seat.takers, seat.index))};
  if (gpus_.empty()) return flags;
  const int64_t total = std::ssize(gpus_);
  const int64_t count =
      cluster_.gpus_per_worker.value_or(ShareSize(total, seat.takers, seat.index));
  const int64_t first =
      cluster_.gpus_per_worker ? seat.index * count : ShareBegin(total, seat.takers, seat.index);
  // With all of them, the worker makes the same choice itself, and can say why.
  if (count == total) return flags;
  std::vector<int> own;
  own.reserve(count);
  for (int64_t i = 0; i < count; ++i) own.push_back(gpus_[(first + i) % total]);
  flags.push_back("--device=cuda:" + absl::StrJoin(own, ","));
  return flags;
}

}  // namespace shoal
