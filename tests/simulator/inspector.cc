#include "tests/simulator/inspector.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/protocol/packing.h"

namespace shoal::simulator {

using absl::StrCat;

void Inspector::OnSent(const Message& message, const Message* cause) {
  if (const auto* report = std::get_if<ShardReport>(&message.body)) {
    servers_[message.from].placed_term = report->placed_term;
    CheckBackedUp(message.from, *report);
  } else if (const auto* setup = std::get_if<ShardSetup>(&message.body)) {
    CheckSources(*setup);
    slot_counts_[message.term] = static_cast<int>(setup->servers.size());
    if (message.term <= slots_term_ || setup->slot < 0) return;
    slots_term_ = message.term;
    slots_ = setup->servers;
    CountPlacement(*setup);
  } else if (const auto* push = std::get_if<Push>(&message.body)) {
    CheckClaim(message.from, *push);
  } else if (const auto* ack = std::get_if<PushAck>(&message.body)) {
    if (servers_.contains(message.to)) {
      backed_up_.emplace(ack->lease.term, ack->lease.step, ack->chunk);
    } else if (ack->lease.kind == LeaseKind::kTrain && ack->version < ack->lease.step) {
      ledger_.Add(std::get<Push>(cause->body));
    }
  }
}

void Inspector::CountPlacement(const ShardSetup& setup) {
  if (std::ranges::count(setup.servers, 0, &Endpoint::id) > 0) {
    world_.Count("placement: on too few servers, to save");
  } else if (setup.sources[0] == 0) {
    world_.Count("placement: from the initial weights");
  } else if (setup.sources[0] == kCoordinator) {
    world_.Count("placement: from a checkpoint");
  } else {
    world_.Count("placement: from surviving copies");
  }
}

void Inspector::CheckSources(const ShardSetup& setup) {
  // Such a backup is filled from a primary that has yet to be placed.
  if (!setup.sources.empty() && setup.sources[0] == 0) return;
  for (const PeerId source : setup.sources) {
    if (source != kCoordinator && servers_[source].placed_term < history_.live_term()) {
      world_.Fail(StrCat("the job goes on from server ", source, ", which has missed a term"));
    }
  }
}

void Inspector::CheckBackedUp(PeerId server, const ShardReport& report) {
  if (!report.sum || report.copies.size() < 2) return;
  const int64_t step = report.copies[0].version + 1;
  const int slots = slot_counts_.at(report.placed_term);
  for (int chunk = report.slot; chunk < model_.layout().trained().end; chunk += slots) {
    if (!backed_up_.contains({report.placed_term, step, chunk})) {
      world_.Fail(StrCat("server ", server, " reports step ", step, " before its backup has it"));
    }
  }
}

void Inspector::OnRead(PeerId worker, const Lease& lease, absl::Span<const float> weights) {
  if (lease.kind == LeaseKind::kInitialize || lease.term != history_.live_term()) return;
  if (lease.kind == LeaseKind::kCollect) {
    if (!SameBits(weights, history_.exported_weights())) {
      world_.Fail(StrCat("worker ", worker, " has collected other weights than the export's"));
    }
    return world_.Count(history_.HasBest() ? "lease: collects the best model"
                                           : "lease: collects the last model");
  }
  const Config& config = scenario_.config;
  const bool trains = lease.kind == LeaseKind::kTrain;
  if (trains && config.train.deterministic && lease.begin % *config.train.micro_batch_size != 0) {
    world_.Fail(StrCat("a lease of step ", lease.step, " cuts a micro-batch"));
  }
  const int64_t newest = lease.newest_version();
  const int64_t oldest = trains ? newest - config.cluster.staleness_bound() : newest;
  Read read{lease, newest, newest};
  const ChunkLayout& layout = model_.layout();
  const std::vector<FlatRange> unused = model_.Unused(lease);
  auto same_where_used = [&](const Version& version, int chunk) {
    const int64_t offset = layout.Offset(chunk);
    const Packing used{.parts = UsedParts({offset, offset + layout.Size(chunk)}, unused)};
    bool same = true;
    ForEachPart(used, layout.Size(chunk), [&](int64_t first, int64_t /*packed*/, int64_t count) {
      same &= SameBits(weights.subspan(offset + first, count),
                       absl::MakeConstSpan(version.weights).subspan(offset + first, count));
    });
    return same;
  };
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    int64_t last_match = -1;
    for (int64_t step = oldest; step <= newest; ++step) {
      const Version* version = history_.Find(step);
      if (version && same_where_used(*version, chunk)) {
        read.at_least = std::min(read.at_least, step);
        last_match = step;
      }
    }
    if (last_match < 0) {
      world_.Fail(StrCat("worker ", worker, " has read, for step ", lease.step, ", a chunk ", chunk,
                         " of no version from ", oldest, " to ", newest));
    }
    read.at_most = std::min(read.at_most, last_match);
  }
  reads_.insert_or_assign(worker, read);
}

void Inspector::CheckClaim(PeerId worker, const Push& push) {
  if (push.lease.kind == LeaseKind::kTrain && model_.layout().frozen().Contains(push.chunk)) {
    world_.Fail(StrCat("frozen chunk ", push.chunk, " is pushed in step ", push.lease.step));
  }
  const auto found = reads_.find(worker);
  if (found == reads_.end() || found->second.lease != push.lease) return;
  if (push.read_version < found->second.at_least || push.read_version > found->second.at_most) {
    world_.Fail(StrCat("worker ", worker, " claims version ", push.read_version, " for step ",
                       push.lease.step, ", and has read ", found->second.at_most));
  }
}

void Inspector::Inspect(const ps::ShardNode& node) {
  Server& server = servers_[node.id()];
  for (int number = 0; const ps::Shard* shard = node.copy(number); ++number) {
    const std::tuple state(server.placed_term, shard->version(), shard->summed());
    if (std::exchange(server.seen[number], state) == state || shard->version() < 0) continue;
    // A server that has been left behind may follow a history that is void, and read pushes in
    // shared memory that their workers have since rewritten. CheckSources keeps it from counting.
    const bool left_behind = server.placed_term < history_.live_term();
    if (shard->summed() &&
        (!left_behind || scenario_.config.cluster.transport == Transport::kTcp)) {
      CheckSum(node.id(), server.placed_term, *shard);
    }
    if (left_behind) continue;
    CheckState(node.id(), *shard);
    history_.OnApplied(node.id(), shard->version());
  }
}

void Inspector::CheckSum(PeerId server, uint64_t term, const ps::Shard& shard) {
  const int64_t step = shard.version() + 1;
  const std::vector<float> sum = ledger_.Sum(term, step);
  for (int chunk = 0; chunk < shard.layout().trained().end; ++chunk) {
    if (!shard.Holds(chunk)) continue;
    const Payload values = shard.Sum(chunk);
    if (!SameBits(values.As<float>(), absl::MakeConstSpan(&sum[shard.layout().Offset(chunk)],
                                                          shard.layout().Size(chunk)))) {
      world_.Fail(StrCat("on server ", server, ", the sum of chunk ", chunk, " in step ", step,
                         " is not that of each lease once"));
    }
  }
}

void Inspector::CheckState(PeerId server, const ps::Shard& shard) {
  const Version* version = history_.Find(shard.version());
  for (int chunk = 0; chunk < shard.layout().chunks(); ++chunk) {
    if (!shard.Holds(chunk)) continue;
    if (version == nullptr ||
        !version->Has(shard.layout(), chunk, shard.State(chunk, shard.version())->As<float>())) {
      world_.Fail(StrCat("on server ", server, ", chunk ", chunk, " is not what step ",
                         shard.version(), " left"));
    }
  }
}

}  // namespace shoal::simulator
