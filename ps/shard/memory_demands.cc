#include "ps/shard/memory_demands.h"

#include <algorithm>
#include <string_view>

#include "common/protocol/chunk_layout.h"
#include "common/protocol/transfer.h"

namespace shoal::ps {
namespace {

// The buckets that a reader asks one server for at a time.
constexpr int kBucketsUnderWay = kPeerCreditBytes / (ChunkLayout::kMaxChunkSize * sizeof(float));

std::string_view HostOf(const Endpoint& server) {
  return std::string_view(server.address).substr(0, server.address.rfind(':'));
}

}  // namespace

ShortageForecast::Demands MemoryDemandsOf(const Config& job, const ShardSetup& setup) {
  if (setup.sources.empty()) return {};
  const auto servers = static_cast<int>(setup.servers.size());
  const auto neighbours = static_cast<int>(
      std::ranges::count(setup.servers, HostOf(setup.servers[setup.slot]), HostOf));
  const int64_t parameters = setup.parameters.total_size() / servers * std::ssize(setup.sources);
  return {
      .servers_on_machine = neighbours,
      .open_steps = job.cluster.staleness_bound() + 1,
      // The first server's process may have to write the buckets of every server.
      .checkpoint_buckets = kBucketsUnderWay * (neighbours + (setup.slot == 0 ? servers : 0)),
      .dense_checkpoint_bytes = parameters * ChunkLayout::kTrainedArrays * int64_t{sizeof(float)}};
}

}  // namespace shoal::ps
