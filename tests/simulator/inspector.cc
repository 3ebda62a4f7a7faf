#include "tests/simulator/inspector.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/protocol/packing.h"

namespace shoal::simulator {

using absl::StrCat;

void Inspector::OnSent(const Message& message, const Message* cause) {
  int8_.OnSent(message);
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
    if (push->lease.kind == LeaseKind::kTrain && model_.layout().frozen().Contains(push->chunk)) {
      world_.Fail(StrCat("frozen chunk ", push->chunk, " is pushed in step ", push->lease.step));
    }
    CheckClaim(message.from, push->lease, push->read_version);
  } else if (const auto* rows = std::get_if<PushRows>(&message.body)) {
    if (!model_.tables().trained()) world_.Fail("rows are pushed, though no table is trained");
    if (servers_.contains(message.from)) world_.Count("tables: a sum goes to a backup");
    CheckClaim(message.from, rows->lease, rows->read_version);
  } else if (const auto* state = std::get_if<ChunkState>(&message.body)) {
    if (model_.layout().buckets().Contains(state->chunk) && servers_.contains(message.from) &&
        servers_.contains(message.to)) {
      world_.Count("tables: a bucket is copied to a neighbour");
    }
  } else if (const auto* ack = std::get_if<PushAck>(&message.body)) {
    if (servers_.contains(message.to)) {
      backed_up_.emplace(ack->lease.term, ack->lease.step, ack->chunk);
    } else if (ack->lease.kind == LeaseKind::kTrain && ack->version < ack->lease.step) {
      if (const auto* pushed_rows = std::get_if<PushRows>(&cause->body)) {
        ledger_.Add(*pushed_rows);
      } else {
        ledger_.Add(std::get<Push>(cause->body));
      }
    }
  }
}

void Inspector::CountPlacement(const ShardSetup& setup) {
  if (0 < scenario_.buckets && scenario_.buckets < std::ssize(setup.servers)) {
    world_.Count("tables: a shard has no bucket");
  }
  if (std::ranges::count(setup.servers, 0, &Endpoint::id) > 0) {
    world_.Count("placement: on too few servers, to save");
  } else if (!setup.givers.empty()) {
    world_.Count("placement: moves shards");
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
  if (setup.givers.empty() && !setup.sources.empty() && setup.sources[0] == 0) return;
  std::vector<PeerId> sources = setup.sources;
  for (const Endpoint& giver : setup.givers) sources.push_back(giver.id);
  for (const PeerId source : sources) {
    if (source > kCoordinator && servers_[source].placed_term < history_.live_term()) {
      world_.Fail(StrCat("the job goes on from server ", source, ", which has missed a term"));
    }
  }
}

void Inspector::CheckBackedUp(PeerId server, const ShardReport& report) {
  if (!report.sum || report.copies.size() < 2) return;
  const int64_t step = report.copies[0].version + 1;
  const int slots = slot_counts_.at(report.placed_term);
  auto check = [&](int chunk) {
    if (!backed_up_.contains({report.placed_term, step, chunk})) {
      world_.Fail(StrCat("server ", server, " reports step ", step, " before its backup has it"));
    }
  };
  for (int chunk = report.slot; chunk < model_.layout().trained().end; chunk += slots) check(chunk);
  if (model_.tables().trained()) check(model_.layout().RowsNumber(report.slot, slots));
}

int64_t Inspector::OldestAllowed(const Lease& lease) const {
  return lease.newest_version() -
         (lease.kind == LeaseKind::kTrain ? scenario_.config.cluster.staleness_bound() : 0);
}

bool Inspector::Narrow(Read& read, absl::FunctionRef<bool(const Version&)> matches) const {
  int64_t last_match = -1;
  for (int64_t step = OldestAllowed(read.lease); step <= read.lease.newest_version(); ++step) {
    const Version* version = history_.Find(step);
    if (version != nullptr && matches(*version)) {
      read.at_least = std::min(read.at_least, step);
      last_match = step;
    }
  }
  read.at_most = std::min(read.at_most, last_match);
  return last_match >= 0;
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
  Read read{lease, newest, newest};
  const ChunkLayout& layout = model_.layout();
  const std::vector<FlatRange> unused = model_.Unused(lease);
  auto same_where_used = [&](const Version& version, int chunk) {
    const int64_t offset = layout.Offset(chunk);
    const Packing used{.parts = UsedParts({offset, offset + layout.Size(chunk)}, unused)};
    bool same = true;
    ForEachPart(used, layout.Size(chunk), [&](int64_t first, int64_t /*packed*/, int64_t count) {
      same &= SameBits(weights.subspan(offset + first, count),
                       int8_.WeightsFor(lease, version).subspan(offset + first, count));
    });
    return same;
  };
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    // A frozen or unused chunk is the same in every version, also in one that is yet to come.
    const int64_t offset = layout.Offset(chunk);
    const auto parts = UsedParts({offset, offset + layout.Size(chunk)}, unused);
    const bool shows_version = chunk < layout.trained().end && !(parts && parts->empty());
    Read unnarrowed = read;
    if (!Narrow(shows_version ? read : unnarrowed,
                [&](const Version& version) { return same_where_used(version, chunk); })) {
      world_.Fail(StrCat("worker ", worker, " has read, for step ", lease.step, ", a chunk ", chunk,
                         " of no version from ", OldestAllowed(lease), " to ", newest));
    }
  }
  reads_.insert_or_assign(worker, read);
}

void Inspector::OnRowsRead(PeerId worker, const Lease& lease, const RowValues& rows) {
  if (rows.empty() || lease.term != history_.live_term()) return;
  Read& read = reads_[worker];
  if (read.lease != lease) read = {lease, lease.newest_version(), lease.newest_version()};
  for (const auto& row : rows) {
    const RowKey& key = row.first;
    auto matches = [&](const Version& version) {
      return SameBits(version.tables.Read(key), row.second);
    };
    if (!Narrow(read, matches)) {
      world_.Fail(StrCat("worker ", worker, " has read, for step ", lease.step, ", a row ", key.id,
                         " of table ", key.table, " of no version from ", OldestAllowed(lease),
                         " to ", lease.newest_version()));
    }
  }
  if (lease.kind == LeaseKind::kEvaluate) world_.Count("tables: an evaluation reads rows");
  if (lease.kind == LeaseKind::kCheck) world_.Count("tables: a data check reads rows");
}

void Inspector::CheckClaim(PeerId worker, const Lease& lease, int64_t read_version) {
  const auto found = reads_.find(worker);
  if (found == reads_.end() || found->second.lease != lease) return;
  if (read_version < found->second.at_least || read_version > found->second.at_most) {
    world_.Fail(StrCat("worker ", worker, " claims version ", read_version, " for step ",
                       lease.step, ", and has read ", found->second.at_most));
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
      if (shard->sums_rows()) CheckRowSum(node.id(), server.placed_term, *shard);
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

void Inspector::CheckRowSum(PeerId server, uint64_t term, const ps::Shard& shard) {
  const int64_t step = shard.version() + 1;
  RowGradients expected = ledger_.RowSum(term, step);
  std::erase_if(expected, [&](const auto& row) {
    return !shard.Holds(shard.layout().buckets().begin + model_.tables().BucketOfRow(row.first));
  });
  const RowGradients found = DecodeGradients(model_.tables().specs(), /*fixed_point=*/false,
                                             shard.Sum(*shard.rows_number()));
  auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.count == b.second.count &&
           SameBits(a.second.Rounded(), b.second.Rounded());
  };
  if (!std::ranges::equal(expected, found, same)) {
    world_.Fail(StrCat("on server ", server, ", the sum of the rows in step ", step,
                       " is not that of each lease once"));
  }
}

void Inspector::CheckState(PeerId server, const ps::Shard& shard) {
  const Version* version = history_.Find(shard.version());
  for (int chunk = 0; chunk < shard.layout().buckets().end; ++chunk) {
    if (!shard.Holds(chunk)) continue;
    if (version == nullptr ||
        !version->Has(shard.layout(), chunk, *shard.State(chunk, shard.version()))) {
      world_.Fail(StrCat("on server ", server, ", chunk or bucket ", chunk, " is not what step ",
                         shard.version(), " left"));
    }
  }
}

}  // namespace shoal::simulator
