#include "worker/client/row_pusher.h"

#include "absl/log/check.h"

namespace shoal::worker {
namespace {

int64_t BytesOf(const Body& push) { return static_cast<int64_t>(PayloadOf(push)->size()); }

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): `push` is moved into the map.
void RowPusher::Add(Body push, absl::Duration now) {
  const int chunk = *ChunkOf(push);
  const int64_t bytes = BytesOf(push);
  const bool is_new = kept_.emplace(chunk, std::move(push)).second;
  CHECK(is_new);
  kept_bytes_ += bytes;
  transfer_.Add(chunk, bytes, now);
}

void RowPusher::DropUnsent() {
  transfer_.DropUnsent();
  std::vector<int> unsent;
  for (const auto& [chunk, push] : kept_) {
    if (!transfer_.Awaits(chunk)) unsent.push_back(chunk);
  }
  for (const int chunk : unsent) Forget(chunk);
}

std::vector<Body> RowPusher::TakeDue(absl::Duration now) {
  std::vector<Body> due;
  for (const int chunk : transfer_.TakeDue(now)) due.push_back(kept_.at(chunk));
  return due;
}

void RowPusher::Acknowledge(int chunk, absl::Duration now) {
  if (transfer_.Answer(chunk, now)) Forget(chunk);
}

void RowPusher::Forget(int chunk) { kept_bytes_ -= BytesOf(kept_.extract(chunk).mapped()); }

}  // namespace shoal::worker
