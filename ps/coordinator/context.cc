#include "ps/coordinator/context.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::ps {

WindUp Context::wind_up() const {
  if (conclusion) return WindUp::kJobEnds;
  return hands_over || roster.LeavingServers().empty() ? WindUp::kNone : WindUp::kServerLeaves;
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
  return TriesAgain(wait, absl::IsResourceExhausted(status) ? status : absl::OkStatus(), limit_s);
}

bool Context::TriesAgain(DiskWait& wait, const absl::Status& status, double limit_s) {
  const absl::Duration waited = awake - wait.since.value_or(awake);
  const absl::Duration left = absl::Seconds(limit_s) - waited;
  if (status.ok() || left <= absl::ZeroDuration()) {
    wait = {};
    return false;
  }
  wait.since = awake - waited;
  // A try may move the whole model, so tries come less often as the wait goes on.
  wait.next_try = awake + std::clamp(waited / 4, absl::Seconds(1), absl::Seconds(10));
  if (awake >= wait.next_report) {
    wait.next_report = awake + absl::Minutes(1);
    messenger.Log(absl::StrCat(
        status.message(), "; ", absl::IsResourceExhausted(status) ? "waiting for room and " : "",
        "trying again, for up to ", absl::FormatDuration(absl::Ceil(left, absl::Seconds(1)))));
  }
  return true;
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
