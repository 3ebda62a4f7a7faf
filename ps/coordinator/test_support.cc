#include "ps/coordinator/test_support.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

constexpr uint64_t kJobId = 7;
constexpr PeerId kCommand = 999;

Offer OfferOf(const ParameterList& parameters, int64_t eval_rows) {
  return {.manifest = {.parameters = parameters,
                       .train_samples = 1000,
                       .eval_samples = eval_rows,
                       .traits = {.answers_data_checks = true,
                                  .evaluates_by_callback = true,
                                  .collects_final_weights = true,
                                  .evaluates_by_rows = eval_rows > 0}}};
}

}  // namespace

absl::Status NotingDisk::Call(const std::string& name) {
  ++calls[name];
  if (full.contains(name)) return absl::ResourceExhaustedError("no space left on device");
  return slow.contains(name) ? InProgress() : absl::OkStatus();
}

absl::Status NotingDisk::OnStart(const Position& /*position*/) {
  exported.clear();
  return Call("OnStart");
}

absl::Status NotingDisk::OnBucket(int bucket, const Payload& /*rows*/) {
  exported.insert(bucket);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Commit>> NotingDisk::OpenNewest() {
  RETURN_IF_ERROR(Call("OpenNewest"));
  return checkpoint;
}

Archive::SaveTicket NotingDisk::BeginSave(const Config& /*config*/, const Manifest& /*manifest*/,
                                          const Commit& commit, const SavePlan& plan) {
  bases.push_back(plan.base_step);
  saved.clear();
  saving_ = commit;
  outcome_.reset();
  return {};
}

void NotingDisk::EndSave(bool whole) {
  if (whole) checkpoint = saving_;
  outcome_ = whole ? absl::OkStatus() : absl::CancelledError();
}

ScriptedJob::ScriptedJob(const Config& config, const ParameterList& parameters, int64_t eval_rows)
    : coordinator(config, {.first_server = kFirstServer, .terms = {kJobId}}, disk, disk),
      offer_(OfferOf(parameters, eval_rows)),
      job_(Job::Resolve(config, offer_).value()) {
  coordinator.Tick(now_);
  for (int slot = 0; slot < config.cluster.servers; ++slot) AddServer(kFirstServer + slot);
  AddWorker(kFirstWorker);
}

LeaseResult ScriptedJob::ResultOf(const Lease& lease) {
  return {.lease = lease, .tally = {1, 1}, .first_batch = {1, 1}};
}

void ScriptedJob::AddServer(PeerId id, bool adds_shard) {
  servers[id] = {};
  Hello hello{Role::kServer, "", "host", static_cast<int64_t>(id), "host:1"};
  hello.adds_shard = adds_shard;
  Deliver(id, hello);
}

void ScriptedJob::AddWorker(PeerId id) {
  workers[id] = {ResultOf};
  Deliver(id, Hello{Role::kWorker, "", "host", static_cast<int64_t>(id)});
  Deliver(id, offer_);
}

void ScriptedJob::Kill(PeerId member) {
  servers.erase(member);
  workers.erase(member);
  coordinator.PeerLost(member);
}

void ScriptedJob::Deliver(PeerId from, Body body) {
  const uint64_t term = servers.contains(from) ? servers[from].term : 0;
  coordinator.Receive({from, kCoordinator, kJobId, term, std::move(body)});
}

void ScriptedJob::Report(PeerId server) {
  ShardReport& report = servers[server].report;
  ++report.sequence;
  if (report.slot >= 0) {
    report.copies = {{servers[server].awaited.empty() ? report.last_commit.position.step : -1}};
    report.sum = ShardSum{.oldest_read = report.last_commit.position.step};
  }
  Deliver(server, report);
}

std::optional<Payload> ScriptedJob::Answer(int chunk, bool with_state) {
  Payload values;
  if (const ChunkLayout& layout = job_.layout; layout.Contains(chunk)) {
    const auto zeros = std::make_shared<std::vector<float>>(
        layout.Size(chunk) * (with_state ? layout.StateArrays(chunk) : 1));
    values = {zeros, absl::MakeConstSpan(*zeros)};
  } else {
    const RowForm form =
        with_state ? job_.BucketStateForm() : WeightsForm(job_.manifest.parameters.tables());
    values = RowBlockWriter(form, std::vector<int64_t>(form.size())).Finish();
  }
  return !on_answer || on_answer(chunk, values) ? std::optional(values) : std::nullopt;
}

void ScriptedJob::OnServerMessage(const Message& message) {
  const PeerId id = message.to;
  Server& server = servers[id];
  server.term = message.term;
  if (const auto* order = std::get_if<ShardOrder>(&message.body)) {
    if (order->last_commit) server.report.last_commit = *order->last_commit;
    if (order->live) server.report.former.reset();
    Report(id);
  } else if (const auto* setup = std::get_if<ShardSetup>(&message.body)) {
    ShardReport& report = server.report;
    if (!setup->hands_over) {
      report.former.reset();
    } else if (!setup->from_former) {
      report.former = Holding{report.placed_term, report.slot, report.shards, report.copies};
    }
    report.placed_term = message.term;
    report.slot = setup->slot;
    report.shards = static_cast<int>(setup->servers.size());
    report.last_commit = setup->start;
    for (int chunk = setup->slot;
         setup->sources == std::vector{kCoordinator} && chunk < job_.layout.buckets().end;
         chunk += static_cast<int>(setup->servers.size())) {
      server.awaited.insert(chunk);
      Deliver(id, FetchState{chunk, setup->start.position.step});
    }
    Report(id);
  } else if (const auto* state = std::get_if<ChunkState>(&message.body)) {
    server.awaited.erase(state->chunk);
  } else if (const auto* fetch = std::get_if<FetchState>(&message.body)) {
    const std::optional<Payload> values = Answer(fetch->chunk, /*with_state=*/true);
    if (values) Deliver(id, ChunkState{fetch->chunk, fetch->version, *values});
  } else if (const auto* pull = std::get_if<Pull>(&message.body)) {
    const std::optional<Payload> values = Answer(pull->chunk, /*with_state=*/false);
    if (values) Deliver(id, Weights{pull->chunk, pull->min_version, *values});
  } else if (const auto* inquiry = std::get_if<Inquiry>(&message.body)) {
    Deliver(id, InquiryReply{inquiry->chunk, inquiry->serial});
  }
}

void ScriptedJob::Settle() {
  for (auto sent = coordinator.TakeMessages(); !sent.empty(); sent = coordinator.TakeMessages()) {
    for (const Message& message : sent) {
      if (std::holds_alternative<Stop>(message.body)) {
        Deliver(message.to, Goodbye{});
      } else if (servers.contains(message.to)) {
        OnServerMessage(message);
      } else if (const auto* order = std::get_if<WorkerOrder>(&message.body)) {
        workers.at(message.to).lease = order->lease;
      }
    }
  }
  for (const std::string& line : coordinator.TakeLogLines()) absl::StrAppend(&log, line, "\n");
}

void ScriptedJob::Tick(int times) {
  for (; times > 0; --times) {
    coordinator.Tick(now_ += kHeartbeatInterval);
    Settle();
    for (const auto& [id, worker] : workers) {
      Deliver(id, WorkerReport{0, worker.lease ? worker.compute(*worker.lease) : std::nullopt});
    }
    Settle();
  }
}

bool ScriptedJob::RunUntil(const std::function<bool()>& condition) {
  for (const absl::Time deadline = now_ + absl::Minutes(10); now_ < deadline && !condition();) {
    Tick();
  }
  return condition();
}

absl::Status ScriptedJob::RunToEnd() {
  RunUntil([this] { return coordinator.outcome().has_value(); });
  return coordinator.outcome().value_or(absl::DeadlineExceededError("the job has stalled"));
}

std::string ScriptedJob::Status(Body request) {
  Settle();
  Deliver(kCommand, std::move(request));
  return std::get<StatusReply>(coordinator.TakeMessages().back().body).json;
}

}  // namespace shoal::ps
