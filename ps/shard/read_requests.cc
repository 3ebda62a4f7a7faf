#include "ps/shard/read_requests.h"

#include <algorithm>
#include <utility>

namespace shoal::ps {
namespace {

bool HasReached(const Shard& shard, int64_t version) {
  return shard.version() >= std::max<int64_t>(version, 0);
}

ReadResult ResultOf(const Shard& shard, const Pull& pull) {
  if (!shard.Serves(pull.chunk, pull.packing)) return {};
  if (!HasReached(shard, pull.min_version)) return {.waits = true};
  return {shard.Answer(pull)};
}

ReadResult ResultOf(const Shard& shard, const PullRows& pull) {
  if (pull.chunk != shard.rows_number()) return {};
  if (!HasReached(shard, pull.min_version)) return {.waits = true};
  std::optional<Payload> rows = shard.Rows(pull.ids);
  if (!rows) return {};
  return {PulledRows{pull.chunk, pull.serial, shard.version(), *std::move(rows)}};
}

ReadResult ResultOf(const Shard& shard, const FetchState& fetch) {
  if (!shard.Holds(fetch.chunk)) return {};
  std::optional<Payload> state = shard.State(fetch.chunk, fetch.version, fetch.base_step);
  if (!state) return {.waits = shard.version() < fetch.version};
  return {ChunkState{fetch.chunk, fetch.version, *std::move(state), fetch.base_step}};
}

}  // namespace

ReadResult Read(const Shard& shard, const ReadRequest& request) {
  return std::visit([&](const auto& message) { return ResultOf(shard, message); }, request);
}

void WaitingReads::Take(PeerId reader, const ReadRequest& request, Answer answer) {
  const std::tuple key(reader, NumberOf(request), request.index());
  const auto waiting = requests_.find(key);
  if (const auto* pull = std::get_if<PullRows>(&request); pull && waiting != requests_.end()) {
    if (pull->serial < std::get<PullRows>(waiting->second).serial) return;
    requests_.erase(waiting);
  }
  if (!answer(reader, request)) requests_.insert_or_assign(key, request);
}

void WaitingReads::Retry(Answer answer) {
  std::erase_if(requests_,
                [&](const auto& entry) { return answer(std::get<0>(entry.first), entry.second); });
}

bool WaitingReads::Has(PeerId reader, int number) const {
  const auto next = requests_.lower_bound({reader, number, 0});
  return next != requests_.end() && std::get<0>(next->first) == reader &&
         std::get<1>(next->first) == number;
}

}  // namespace shoal::ps
