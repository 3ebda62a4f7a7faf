#include "ps/shard/shard_node.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/protocol/limits.h"
#include "ps/shard/copy_plan.h"
#include "ps/shard/memory_demands.h"
#include "ps/shard/size_errors.h"

namespace shoal::ps {
namespace {

constexpr absl::Duration kMemoryReadingInterval = absl::Seconds(1);
// A tick copies no more than this within the server, so that heartbeats and answers go on.
constexpr size_t kCopiedBytesPerTick = 32 << 20;

}  // namespace

ShardNode::ShardNode(PeerId id, Hello hello, absl::Duration join_timeout, StoreFactory make_store,
                     TableResources resources, PartArchive* files)
    : Member(id, std::move(hello), join_timeout),
      make_store_(std::move(make_store)),
      resources_(std::move(resources)),
      files_(files) {}

void ShardNode::Interrupt() {
  // A silent coordinator may only have stalled, or have a successor on its way that can save this
  // server's copies. Noticing and replacing it takes less than twice the timeout.
  if ((copies_.empty() && !former_) ||
      silence() > 2 * absl::Seconds(config()->cluster.server_timeout_s)) {
    return Member::Interrupt();
  }
  if (!awaits_checkpoint_since_) {
    awaits_checkpoint_since_ = awake();
    Log("asked to end; staying until other servers or a checkpoint have its shard");
    Report();
  } else if (awake() - *awaits_checkpoint_since_ >
             absl::Seconds(config()->cluster.reconnect_timeout_s)) {
    Member::Interrupt();
  }
}

void ShardNode::OutOfMemory() {
  const bool has_tables = !copies_.empty() && copies_[0].shard.tables() != nullptr;
  copies_.clear();
  OnNoRoom(OutOfMemoryError(has_tables, forecast_.DescribeNeed()));
}

void ShardNode::OnNoRoom(const absl::Status& cause) {
  if (!former_ || placed_term_ != term_) return Leave(cause);
  if (!std::exchange(move_failure_, cause).ok()) return;
  Log(std::string(cause.message()));
  Report();
}

void ShardNode::AbsorbAhead(absl::Span<const Message> messages) {
  // Fewer chunks are not worth a second thread, and would only delay the first acknowledgement.
  constexpr size_t kLeastBatch = 4;
  if (outcome() || !placed()) return;
  std::vector<const Push*> pushes;
  for (const Message& message : messages) {
    const auto* push = std::get_if<Push>(&message.body);
    if (push == nullptr || message.job != job_ || message.term != term_) continue;
    pushes.push_back(push);
  }
  if (pushes.size() < kLeastBatch) return;
  for (Copy& copy : copies_) copy.shard.AbsorbTogether(pushes);
}

void ShardNode::OnJobMessage(const Message& message) {
  const bool from_coordinator = message.from == kCoordinator;
  enrolled_ = enrolled_ || from_coordinator;
  if (from_coordinator && message.term > term_) Fence(message.term);
  if (message.term != term_) return;
  if (const auto* setup = std::get_if<ShardSetup>(&message.body)) {
    if (from_coordinator && placed_term_ < term_) OnShardSetup(*setup);
  } else if (const auto* order = std::get_if<ShardOrder>(&message.body)) {
    if (from_coordinator) OnShardOrder(*order);
  } else if (const auto* fetch = std::get_if<FetchState>(&message.body)) {
    OnRead(message.from, *fetch);  // A fetch may come before this server has been set up.
  } else if (const auto* inquiry = std::get_if<Inquiry>(&message.body)) {
    Send(message.from, InquiryReply{inquiry->chunk, inquiry->serial,
                                    waiting_reads_.Has(message.from, inquiry->chunk)});
  } else if (placed()) {
    OnTransferMessage(message);
  }
  Advance();
}

void ShardNode::ForgetSum() {
  forwarding_.reset();
  summary_.reset();
  tensor_norms_.reset();
}

void ShardNode::Fence(uint64_t term) {
  term_ = term;
  order_sequence_ = 0;
  ForgetSum();
  saving_.GiveUp();
  waiting_reads_.Clear();
  givers_.clear();
  SetRoutes();
  next_memory_reading_ = awake();
  for (Copy& copy : copies_) {
    copy.filling = {};
    copy.shard.SetHold(std::nullopt);
  }
  Report();
}

bool ShardNode::FitsKeptCopies(const ShardSetup& setup) const {
  if (setup.from_former && !former_) return false;
  if (std::ranges::count(setup.sources, id()) == 0) return true;
  const int64_t shards = setup.from_former ? former_->shards : std::ssize(servers_);
  return !setup.hands_over && shards == std::ssize(setup.servers);
}

FormerCopies ShardNode::TakeCopies(const ShardSetup& setup) {
  FormerCopies taken{placed_term_, slot_, static_cast<int>(servers_.size())};
  if (setup.from_former) {
    taken = *std::move(former_);
  } else {
    for (Copy& copy : copies_) taken.copies.push_back(std::move(copy.shard));
  }
  former_.reset();
  copies_.clear();
  return taken;
}

void ShardNode::OnShardSetup(const ShardSetup& setup) {
  const Config& job = *config();
  if (!FitsKeptCopies(setup)) return;
  const absl::StatusOr<Optimizer> optimizer = Optimizer::Create(job, setup.parameters);
  if (!optimizer.ok()) return Leave(optimizer.status());
  const int slots = static_cast<int>(setup.servers.size());

  // Copies that are not kept are freed first, since their memory may be all that new ones can get.
  std::optional<FormerCopies> earlier = TakeCopies(setup);
  const int earlier_slot = earlier->slot;
  std::vector<std::optional<Shard>> before(earlier->copies.size());
  for (size_t number = 0; number < before.size(); ++number) {
    const bool stays = number < setup.sources.size() && setup.sources[number] == id();
    if (!stays && !setup.hands_over) continue;
    Shard& kept = earlier->copies[number];
    kept.Apply(setup.start);
    kept.DiscardOpenSteps();
    if (stays) before[number].emplace(std::move(kept));
  }
  if (setup.hands_over) former_ = std::move(earlier);
  earlier.reset();

  givers_ = setup.givers;
  move_failure_ = absl::OkStatus();
  saving_.OnSetup(job, setup);
  forecast_ = ShortageForecast(resources_.free_memory, MemoryDemandsOf(job, setup));
  for (int number = 0; number < std::ssize(setup.sources); ++number) {
    if (setup.sources[number] != id()) {
      AddCopy(setup, *optimizer);
      continue;
    }
    if (setup.slot != earlier_slot || number >= std::ssize(before)) {
      return Leave(absl::InternalError("the coordinator counts on a copy that is not here"));
    }
    copies_.emplace_back(*std::move(before[number]));
  }

  placed_term_ = term_;
  slot_ = setup.slot;
  servers_ = setup.servers;
  last_commit_ = setup.start;
  known_versions_.clear();
  // A server that only hands over has no copy whose version would make the waiting fetches due.
  if (copies_.empty()) waiting_reads_.Retry(std::bind_front(&ShardNode::Answer, this));
  SetRoutes();
  Log(copies_.empty() ? (former_ ? "handing its shard over" : "standing by as a spare")
                      : absl::StrCat("holding shard ", slot_, " of ", slots, " from step ",
                                     setup.start.position.step));
  Report();
}

void ShardNode::SetRoutes() {
  std::erase_if(routes_, [](const auto& route) { return route.first != kCoordinator; });
  if (!placed()) return;
  auto reach = [this](const Endpoint& server) {
    if (server.id > kCoordinator && server.id != id()) routes_[server.id] = server.address;
  };
  std::ranges::for_each(givers_, reach);
  // A server's backup and the sources of its copies are its neighbours in the ring.
  if (copies_.size() < 2) return;
  const int slots = static_cast<int>(servers_.size());
  for (const int distance : {1, slots - 1}) reach(servers_[(slot_ + distance) % slots]);
}

void ShardNode::AddCopy(const ShardSetup& setup, const Optimizer& optimizer) {
  const Config& job = *config();
  const auto number = static_cast<int>(copies_.size());
  const auto slots = static_cast<int>(setup.servers.size());
  const int shard = ShardOfCopy(setup.slot, number, slots);
  CopyPlan plan = PlanCopy(job, ChunkLayout(setup.parameters), shard, slots, /*backup=*/number > 0);
  TableStoreSpec tables{setup.parameters.tables(), job.tables.OptimizerBeside(job.optimizer),
                        job.seed, resources_.threads};
  Copy& copy =
      copies_.emplace_back(Shard(std::move(plan.spec), optimizer, make_store_,
                                 setup.start.position.step, plan.open_steps, std::move(tables)));
  const PeerId source = setup.sources[number];
  if (source == kCoordinator && setup.checkpoint_fingerprint != 0 && files_ != nullptr) {
    copy.filling.Load({*files_, job, setup, copy.shard, awake()});
  } else if (source != 0) {
    copy.filling.Fetch(source, copy.shard, awake());
  } else if (!givers_.empty()) {
    copy.filling.Move(givers_, former_, setup.start.position.step, copy.shard, awake());
  }
}

void ShardNode::UseFiles() {
  for (Copy& copy : copies_) {
    if (!copy.filling.loads()) continue;
    const absl::Status status = copy.filling.ContinueLoading(copy.shard, awake());
    WatchMemory();
    if (!status.ok()) {
      Log(absl::StrCat("loading the checkpoint through the first server: ", status.message()));
    }
  }
  if (!saving_.Continue(copies_[0].shard)) return;
  OnStateGiven();
  Report();
}

void ShardNode::OnStateGiven() {
  ++answered_fetches_;
  if (awaits_checkpoint_since_) awaits_checkpoint_since_ = awake();
}

void ShardNode::CopyWhatStays() {
  size_t bytes = 0;
  for (Copy& copy : copies_) {
    while (copy.filling.copies_locally() && bytes < kCopiedBytesPerTick && move_failure_.ok()) {
      const absl::StatusOr<size_t> copied =
          copy.filling.CopyNext(*former_, last_commit_.position.step, copy.shard);
      if (!copied.ok()) return Leave(copied.status());
      bytes += *copied;
      WatchMemory();
    }
  }
}

void ShardNode::OnShardOrder(const ShardOrder& order) {
  // The former copies must go before any commit, since they share memory with the new ones.
  if (order.live && placed_term_ == term_ && (former_ || !givers_.empty())) {
    if (!move_failure_.ok()) return Leave(move_failure_);
    former_.reset();
    givers_.clear();
    for (Copy& copy : copies_) copy.filling = {};
    SetRoutes();
    next_memory_reading_ = awake();
  }
  if (order.sequence <= order_sequence_ || !placed()) return;
  order_sequence_ = order.sequence;
  const int64_t version = copies_[0].shard.version();
  for (Copy& copy : copies_) {
    // The hold may be for the version before this commit, or for the one after it.
    copy.shard.SetHold(order.hold);
    if (order.last_commit) copy.shard.Apply(*order.last_commit);
    copy.shard.SetHold(order.hold);
  }
  saving_.OnOrder(order);
  const Shard& primary = copies_[0].shard;
  if (primary.version() != version) {
    last_commit_ = *order.last_commit;
    ForgetSum();
  }
  if (order.proposal && order.proposal->position.step == primary.version() + 1 &&
      primary.summed() && !tensor_norms_) {
    tensor_norms_ = primary.Measure(*order.proposal);
    Report();
  }
}

void ShardNode::OnTransferMessage(const Message& message) {
  if (const auto* push = std::get_if<Push>(&message.body)) {
    OnPush(message.from, *push);
  } else if (const auto* rows = std::get_if<PushRows>(&message.body)) {
    if (Copy* copy = CopyOf(rows->chunk); copy != nullptr && copy->shard.AbsorbRows(*rows)) {
      SendResult(message.from, PushAck{rows->lease, rows->chunk, copy->shard.version()});
    }
  } else if (const auto* pull = std::get_if<Pull>(&message.body)) {
    OnRead(message.from, *pull);
  } else if (const auto* pull_rows = std::get_if<PullRows>(&message.body)) {
    OnRead(message.from, *pull_rows);
  } else if (const auto* ack = std::get_if<PushAck>(&message.body)) {
    if (forwarding_) forwarding_->OnAck(*ack, awake());
  } else if (const auto* reply = std::get_if<InquiryReply>(&message.body)) {
    if (Copy* copy = CopyOf(reply->chunk)) copy->filling.OnReply(*reply);
    if (forwarding_) forwarding_->OnReply(*reply);
  } else if (const auto* state = std::get_if<ChunkState>(&message.body)) {
    Copy* copy = CopyOf(state->chunk);
    if (copy != nullptr && copy->filling.OnState(*state, copy->shard, awake())) WatchMemory();
  }
}

void ShardNode::OnPush(PeerId sender, const Push& push) {
  Copy* copy = CopyOf(push.chunk);
  if (copy == nullptr || !copy->shard.Absorb(push)) return;
  SendResult(sender, PushAck{push.lease, push.chunk, copy->shard.version()});
  if (push.lease.kind == LeaseKind::kInitialize) WatchMemory();
}

void ShardNode::OnRead(PeerId reader, const ReadRequest& request) {
  waiting_reads_.Take(reader, request, std::bind_front(&ShardNode::Answer, this));
}

bool ShardNode::Answer(PeerId reader, const ReadRequest& request) {
  if (placed_term_ != term_) return false;
  const auto* fetch = std::get_if<FetchState>(&request);
  const Shard* former =
      fetch != nullptr && former_ ? former_->Find(fetch->chunk, fetch->version) : nullptr;
  Copy* copy = CopyOf(NumberOf(request));
  if (former == nullptr && copy == nullptr) return true;
  ReadResult result = Read(former != nullptr ? *former : copy->shard, request);
  if (former != nullptr && !former->status().ok()) {
    Leave(former->status());
    return true;
  }
  if (!result.answer) return !result.waits;
  if (fetch != nullptr) OnStateGiven();
  SendResult(reader, *std::move(result.answer));
  return true;
}

void ShardNode::SendResult(PeerId to, Body body) {
  for (const Copy& copy : copies_) {
    if (const absl::Status status = copy.shard.status(); !status.ok()) return Leave(status);
  }
  const Payload* payload = PayloadOf(body);
  const auto* weights = std::get_if<Weights>(&body);
  // Apart from rows, only the weights of a whole model on the devices can be so large.
  if (payload != nullptr && std::cmp_greater(payload->size(), kMaxRowsBytes) &&
      (weights == nullptr || !weights->packing.on_devices)) {
    return Leave(TooManyRowsError(body));
  }
  Send(to, std::move(body));
}

void ShardNode::WatchMemory() {
  if (copies_[0].shard.tables() == nullptr) return;
  TableMemory memory;
  for (const Copy& copy : copies_) {
    if (const TableStore* tables = copy.shard.tables()) memory += tables->Memory();
  }
  if (const absl::Status status = forecast_.Observe(memory, awake()); !status.ok()) {
    OnNoRoom(status);
  }
}

void ShardNode::OnTick() {
  CopyWhatStays();
  Advance();
}

void ShardNode::Advance() {
  if (!placed()) return;
  UseFiles();
  for (Copy& copy : copies_) {
    if (!move_failure_.ok()) break;
    for (auto& [source, request] : copy.filling.TakeDue(last_commit_.position.step, awake())) {
      Send(source, std::move(request));
    }
  }
  ForwardSum();

  auto version_of = [](const Copy& copy) { return copy.shard.version(); };
  const bool moved = !std::ranges::equal(copies_, known_versions_, {}, version_of);
  if (moved) {
    known_versions_.resize(copies_.size());
    std::ranges::transform(copies_, known_versions_.begin(), version_of);
    waiting_reads_.Retry(std::bind_front(&ShardNode::Answer, this));
    WatchMemory();
  }
  if (std::exchange(known_replicated_, sum_is_replicated()) != sum_is_replicated() || moved) {
    Report();
  }
}

void ShardNode::ForwardSum() {
  const Shard& primary = copies_[0].shard;
  if (copies_.size() < 2 || !primary.summed()) return;
  const int slots = static_cast<int>(servers_.size());
  if (!forwarding_) forwarding_.emplace(primary, slot_, slots, term_, awake());
  for (Body& body : forwarding_->TakeDue(primary, awake())) {
    SendResult(servers_[(slot_ + 1) % slots].id, std::move(body));
  }
}

bool ShardNode::sum_is_replicated() const {
  return placed() && copies_[0].shard.summed() &&
         (copies_.size() == 1 || (forwarding_ && forwarding_->done()));
}

ShardNode::Copy* ShardNode::CopyOf(int number) {
  const auto found = std::ranges::find_if(copies_, [&](const Copy& copy) {
    return copy.shard.Holds(number) || number == copy.shard.rows_number();
  });
  return found == copies_.end() ? nullptr : &*found;
}

void ShardNode::Report() {
  ShardReport report{++report_sequence_, placed_term_, slot_, {}, last_commit_};
  for (const Copy& copy : copies_) {
    report.copies.push_back({copy.shard.version(), copy.shard.summed()});
  }
  if (sum_is_replicated()) {
    if (!summary_) summary_ = copies_[0].shard.Summary();
    report.sum.emplace(*summary_).tensor_norms = tensor_norms_;
  }
  report.leaving = awaits_checkpoint_since_.has_value();
  if (!copies_.empty() && copies_[0].shard.tables() != nullptr) {
    report.tables = copies_[0].shard.tables()->Usage();
    report.changes_known_since = copies_[0].shard.tables()->changes_known_since();
  }
  report.part = saving_.report();
  // A backup that is loaded from a checkpoint does not count, since its primary does.
  for (const Copy& copy : copies_) {
    if (&copy == copies_.data() || !givers_.empty()) {
      report.loaded_chunks += copy.filling.loaded_chunks();
    }
  }
  report.shortage = move_failure_.ok() ? forecast_.shortage() : MemoryShortage();
  report.shards = static_cast<int>(servers_.size());
  if (former_) report.former = former_->Describe();
  if (resources_.free_memory && awake() >= next_memory_reading_) {
    next_memory_reading_ = awake() + kMemoryReadingInterval;
    free_bytes_ = resources_.free_memory();
  }
  report.free_bytes = free_bytes_;
  SendResult(kCoordinator, std::move(report));
}

}  // namespace shoal::ps
