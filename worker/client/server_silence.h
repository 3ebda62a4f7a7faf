#ifndef WORKER_CLIENT_SERVER_SILENCE_H_
#define WORKER_CLIENT_SERVER_SILENCE_H_

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace shoal::worker {

// Adds up how long a worker has waited for each server without a message from it, over any number
// of leases, and decides when that is worth a line in the log. Times are Node::awake.
class ServerSilence {
 public:
  ServerSilence() = default;
  ServerSilence(int shards, absl::Duration now) : servers_(shards), reviewed_at_(now) {}

  void OnMessage(int shard) { servers_[shard] = {}; }

  // Counts the time since the last call against the shards that are `awaited`. Returns those that
  // are due to be reported, each with its silence.
  std::vector<std::pair<int, absl::Duration>> Review(absl::Duration now,
                                                     absl::FunctionRef<bool(int shard)> awaited) {
    const absl::Duration elapsed = now - std::exchange(reviewed_at_, now);
    std::vector<std::pair<int, absl::Duration>> due;
    for (int shard = 0; shard < std::ssize(servers_); ++shard) {
      Server& server = servers_[shard];
      if (awaited(shard)) server.silence += elapsed;
      if (server.silence < server.next_report) continue;
      server.next_report = server.silence + kReportInterval;
      due.emplace_back(shard, server.silence);
    }
    return due;
  }

 private:
  static constexpr absl::Duration kFirstReport = absl::Seconds(6);
  static constexpr absl::Duration kReportInterval = absl::Seconds(30);

  struct Server {
    absl::Duration silence;
    absl::Duration next_report = kFirstReport;
  };

  std::vector<Server> servers_;  // Indexed by shard.
  absl::Duration reviewed_at_;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_SERVER_SILENCE_H_
