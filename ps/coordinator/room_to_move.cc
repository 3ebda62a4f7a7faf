#include "ps/coordinator/room_to_move.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/base/shown_size.h"

namespace shoal::ps {
namespace {

constexpr double kMebibyte = 1 << 20;
// This much stays free for buffers and for the heaps' next regions.
constexpr double kHeadroomBytes = 128 * kMebibyte;
// A smaller need than this is never the cause of a shortage, however little is free.
constexpr double kLeastLargeBytes = 16 * kMebibyte;

// The bytes of one copy of the whole model.
struct ModelBytes {
  double chunks = 0;   // Weights and moments.
  double working = 0;  // The sums of the open steps, a checkpoint's hold, and rounded weights.
  double tables = 0;
};

// What one server, or all those of a host, must be able to get beyond what they have.
struct Need {
  double bytes() const { return std::max(while_moving, afterwards); }

  double while_moving = 0;
  double afterwards = 0;
  std::optional<double> free;
};

const Peer* KeeperOf(const Context& context, const Placement& from, int slot) {
  const auto found = context.roster.peers().find(from.slots[slot]);
  return found == context.roster.peers().end() || !from.Keeps(slot) ? nullptr : &found->second;
}

ModelBytes Measure(const Context& context, const Placement& from) {
  constexpr double kHeldBytes = 8;
  const Config& config = context.config();
  const double sum_bytes = static_cast<double>(config.cluster.staleness_bound() + 1) *
                           (config.train.deterministic ? sizeof(int64_t) : sizeof(float));
  // See RoundedWeights.
  const double rounded_bytes = config.cluster.wire == WireFormat::kInt8 ? 5 : 0;
  const ChunkLayout& layout = context.job->layout;
  ModelBytes model;
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    const auto size = static_cast<double>(layout.Size(chunk));
    model.chunks += size * layout.StateArrays(chunk) * sizeof(float);
    if (!layout.trained().Contains(chunk)) continue;
    model.working += size * (sum_bytes + kHeldBytes + rounded_bytes);
  }
  // Ids hash evenly, so the largest shard that is reported stands for all.
  const auto shards = static_cast<int>(from.slots.size());
  for (int slot = 0; slot < shards; ++slot) {
    const Peer* keeper = KeeperOf(context, from, slot);
    if (keeper == nullptr) continue;
    double bytes = 0;
    for (const TableUsage& table : keeper->report.tables) bytes += static_cast<double>(table.bytes);
    model.tables = std::max(model.tables, bytes * std::max(1, keeper->report.shards));
  }
  return model;
}

// `before` and `after` are the server's slots, or -1.
Need NeedOf(const ModelBytes& model, double replicas, int before, int shards_before, int after,
            int shards_after) {
  if (before == after && shards_before == shards_after) return {};
  const double share_before = before < 0 ? 0 : replicas / shards_before;
  const double share_after = after < 0 ? 0 : replicas / shards_after;
  // Chunks that stay on their server keep their memory. Buckets are stored anew.
  const bool overlaps =
      before >= 0 && after >= 0 && (before - after) % std::gcd(shards_before, shards_after) == 0;
  const double share_kept = overlaps ? replicas / std::lcm(shards_before, shards_after) : 0;
  return {model.chunks * (share_after - share_kept) + model.tables * share_after,
          (model.chunks + model.working + model.tables) * (share_after - share_before)};
}

std::optional<std::string> Shortfall(const Need& need, const std::string& who) {
  const double bytes = need.bytes() + kHeadroomBytes;
  if (!need.free || need.bytes() < kLeastLargeBytes || bytes <= *need.free) return std::nullopt;
  return absl::StrCat(who, " would need about ", ShownSize(bytes), " more memory, and ",
                      ShownSize(*need.free), " are free");
}

}  // namespace

std::optional<std::string> WhyNoRoomToMove(const Context& context, const Placement& from,
                                           const Placement& to) {
  const ModelBytes model = Measure(context, from);
  std::map<std::string, Need> hosts;
  for (const PeerId id : context.roster.servers()) {
    const Peer& server = context.roster.peers().at(id);
    const int slot = from.SlotOf(id);
    Need need =
        NeedOf(model, static_cast<double>(context.config().cluster.replicas),
               slot >= 0 && from.Keeps(slot) ? slot : -1, static_cast<int>(from.slots.size()),
               to.SlotOf(id), static_cast<int>(to.slots.size()));
    if (server.report.free_bytes) need.free = static_cast<double>(*server.report.free_bytes);
    if (auto cause = Shortfall(need, server.Name())) return cause;
    Need& host = hosts[server.hello.host];
    host.while_moving += need.while_moving;
    host.afterwards += need.afterwards;
    host.free = std::max(host.free, need.free);
  }
  for (const auto& [host, need] : hosts) {
    if (auto cause = Shortfall(need, "the servers on " + host)) return cause;
  }
  return std::nullopt;
}

}  // namespace shoal::ps
