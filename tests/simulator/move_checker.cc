#include "tests/simulator/move_checker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace shoal::simulator {

using absl::StrCat;

void MoveChecker::OnSent(const Message& message) {
  const Body& body = message.body;
  if (const auto* setup = std::get_if<ShardSetup>(&body)) {
    OnSetup(message, *setup);
  } else if (const auto* report = std::get_if<ShardReport>(&body)) {
    OnReport(message, *report);
  } else if (const auto* fetch = std::get_if<FetchState>(&body)) {
    CheckFetch(message.from, *fetch);
  } else if (const auto* stop = std::get_if<Stop>(&body); stop != nullptr && stop->released) {
    CheckRelease(message);
  } else if (const auto* order = std::get_if<WorkerOrder>(&body)) {
    if (!order->lease || order->lease->kind == LeaseKind::kInitialize) return;
    int64_t& newest = newest_leased_[message.term];
    newest = std::max(newest, order->lease->newest_version());
  } else if (const auto* shard_order = std::get_if<ShardOrder>(&body)) {
    if (shard_order->live && terms_.live < message.term) {
      world_.Fail("a term is called live before that is saved");
    }
  }
}

void MoveChecker::OnArrived(const Message& message) {
  const auto* order = std::get_if<ShardOrder>(&message.body);
  if (order != nullptr && order->live) known_live_[message.to] = message.term;
}

void MoveChecker::OnSetup(const Message& message, const ShardSetup& setup) {
  slots_.try_emplace(message.term, setup.servers);
  const bool moves = setup.hands_over || !setup.givers.empty();
  if (moves && message.term > moving_term_) {
    moving_term_ = message.term;
    handing_over_.clear();
    const auto shards = static_cast<int>(setup.servers.size());
    world_.Count(shards > terms_.shards   ? "resize: to more shards"
                 : shards < terms_.shards ? "resize: to fewer shards"
                                          : "resize: a spare takes a leaving server's shard");
    if (scenario_.buckets > 0) world_.Count("resize: tables move");
    const auto leased = newest_leased_.find(message.term - 1);
    if (scenario_.lossless() && leased != newest_leased_.end() &&
        leased->second >= setup.start.position.step) {
      world_.Fail(StrCat("the resize at step ", setup.start.position.step, " drops a lease"));
    }
  }
  if (setup.hands_over && message.term == moving_term_) handing_over_.insert(message.to);
  if (setup.from_former) world_.Count("resize: a server goes back to its former copies");
}

void MoveChecker::OnReport(const Message& message, const ShardReport& report) {
  if (!report.former) {
    former_.erase(message.from);
    return;
  }
  former_.insert_or_assign(message.from, *report.former);
  if (known_live_[message.from] == message.term && report.placed_term == message.term) {
    world_.Fail(StrCat("server ", message.from, " keeps its former copies in a live term"));
  }
}

void MoveChecker::CheckFetch(PeerId server, const FetchState& fetch) {
  const auto found = former_.find(server);
  if (found == former_.end()) return;
  const Holding& former = found->second;
  for (int copy = 0; copy < std::ssize(former.copies); ++copy) {
    if (former.copies[copy].version == fetch.version &&
        fetch.chunk % former.shards == ShardOfCopy(former.slot, copy, former.shards)) {
      world_.Fail(StrCat("server ", server, " fetches chunk ", fetch.chunk, ", which it has"));
    }
  }
}

void MoveChecker::CheckRelease(const Message& message) {
  world_.Count("resize: a server is released");
  if (std::ranges::count(slots_.at(terms_.live), message.to, &Endpoint::id) > 0) {
    world_.Fail(StrCat("server ", message.to, " is released with a shard of the live term"));
  }
}

std::optional<std::vector<Endpoint>> MoveChecker::IntactGivers() const {
  if (!moving() || terms_.live == 0 || moving_term_ != terms_.live + 1) return std::nullopt;
  const std::vector<Endpoint>& servers = slots_.at(terms_.live);
  const bool all_keep = std::ranges::all_of(
      servers, [this](const Endpoint& server) { return handing_over_.contains(server.id); });
  return all_keep ? std::optional(servers) : std::nullopt;
}

}  // namespace shoal::simulator
