#include "ps/coordinator/context.h"

#include <utility>

namespace shoal::ps {

WindUp Context::wind_up() const {
  if (conclusion) return WindUp::kJobEnds;
  return roster.LeavingServers().empty() ? WindUp::kNone : WindUp::kServerLeaves;
}

void Context::Conclude(absl::Status outcome) {
  if (!conclusion) conclusion = std::move(outcome);
}

bool Context::Check(const absl::Status& status) {
  const bool waits = WaitsForRoom(disk_wait, status, given_config.cluster.wait_timeout_s);
  if (!waits && !status.ok()) Conclude(status);
  return status.ok();
}

bool Context::WaitsForRoom(DiskWait& wait, const absl::Status& status, double limit_s) {
  const bool repeats = wait.Repeats(status, awake, absl::Seconds(limit_s));
  if (std::optional<std::string> note = wait.TakeNote()) messenger.Log(*std::move(note));
  return repeats;
}

void Context::SendServerOrders() {
  for (const PeerId server : roster.servers()) messenger.SendOrder(server);
}

void Context::SendDue(Transfer& transfer, absl::Span<const PeerId> servers,
                      absl::FunctionRef<Body(int chunk)> request) {
  auto server_of = [servers](int chunk) {
    return servers[ChunkLayout::ShardOf(chunk, static_cast<int>(servers.size()))];
  };
  for (const int chunk : transfer.TakeDue(awake)) messenger.Send(server_of(chunk), request(chunk));
  for (const Inquiry& inquiry : transfer.TakeInquiries(awake)) {
    messenger.Send(server_of(inquiry.chunk), inquiry);
  }
}

}  // namespace shoal::ps
