#ifndef PS_COORDINATOR_DUE_REQUESTS_H_
#define PS_COORDINATOR_DUE_REQUESTS_H_

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"

namespace shoal::ps {

// The requests and inquiries that `transfer` has due, each with the server to send it to. `servers`
// are by shard, and `request` makes the request for a chunk.
inline std::vector<std::pair<PeerId, Body>> DueRequests(
    Transfer& transfer, absl::Span<const PeerId> servers, absl::Duration now,
    absl::FunctionRef<Body(int chunk)> request) {
  auto server_of = [servers](int chunk) {
    return servers[ChunkLayout::ShardOf(chunk, static_cast<int>(servers.size()))];
  };
  std::vector<std::pair<PeerId, Body>> due;
  for (const int chunk : transfer.TakeDue(now)) due.emplace_back(server_of(chunk), request(chunk));
  for (const Inquiry& inquiry : transfer.TakeInquiries(now)) {
    due.emplace_back(server_of(inquiry.chunk), inquiry);
  }
  return due;
}

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DUE_REQUESTS_H_
