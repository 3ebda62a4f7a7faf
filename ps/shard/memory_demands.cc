#include "ps/shard/memory_demands.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/limits.h"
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
      // The first server's process also receives every server's buckets, and writes them.
      .checkpoint_buckets = kBucketsUnderWay * (neighbours + (setup.slot == 0 ? servers : 0)),
      .dense_checkpoint_bytes = parameters * ChunkLayout::kTrainedArrays * int64_t{sizeof(float)}};
}

absl::Status OutOfMemoryError(bool has_tables, const std::string& table_need) {
  std::string message = "out of memory; ";
  if (!table_need.empty()) absl::StrAppend(&message, table_need, "; ");
  absl::StrAppend(&message,
                  "a server needs 16 bytes for each parameter that it holds, up to 24 during a "
                  "checkpoint, and 12 more of address space unless cluster.transport is tcp");
  if (has_tables) {
    absl::StrAppend(&message,
                    "; a stored row needs 4 bytes for each weight, as much again under adagrad and "
                    "twice as much again under sparse_adam, and up to 40 bytes more");
  }
  absl::StrAppend(&message, ", so use more machines or a smaller model");
  return absl::ResourceExhaustedError(message);
}

absl::Status TooManyRowsError(const Body& message) {
  const std::string size =
      absl::StrCat(PayloadOf(message)->size() >> 20, " MiB, and a message has ", "at most ",
                   kMaxRowsBytes >> 20, " MiB; ");
  if (std::holds_alternative<PushRows>(message)) {
    return absl::FailedPreconditionError(
        absl::StrCat("one step's rows for the backup of this server's shard take ", size,
                     "lower train.batch_size or raise cluster.servers"));
  }
  return absl::FailedPreconditionError(absl::StrCat("one bucket of the tables takes ", size,
                                                    "store fewer rows, as by min_count or ",
                                                    "expire_after_steps"));
}

}  // namespace shoal::ps
