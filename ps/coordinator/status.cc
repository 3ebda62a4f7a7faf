#include "ps/coordinator/status.h"

#include <array>
#include <nlohmann/json.hpp>

#include "ps/coordinator/descriptions.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {
namespace {

using Json = nlohmann::ordered_json;

// The names of the Lifecycle::Phases.
constexpr std::array kPhases = {"gathering", "loading", "training", "exporting", "ending"};

Json Entry(const Peer& peer, absl::Duration now) {
  return {{"pid", peer.hello.pid},
          {"host", peer.hello.host},
          {"name", peer.hello.name.empty() ? Json() : Json(peer.hello.name)},
          {"silent_seconds", absl::ToDoubleSeconds(now - peer.last_heard)}};
}

Json UsageJson(const TableMetrics::Entry& usage, Json fields = Json::object()) {
  fields["rows"] = usage.rows;
  fields["candidates"] = usage.candidates;
  fields["bytes"] = usage.bytes;
  return fields;
}

Json LeaseJson(const std::optional<Lease>& lease) {
  if (!lease) return nullptr;
  const char* kind = lease->kind == LeaseKind::kTrain      ? "train"
                     : lease->kind == LeaseKind::kEvaluate ? "evaluate"
                                                           : "initialize";
  return {{"kind", kind}, {"step", lease->step}, {"begin", lease->begin}, {"end", lease->end}};
}

}  // namespace

std::string StatusJson(const Context& context, const Lifecycle& lifecycle,
                       const Membership& membership, const WaitWatch& waits) {
  const int64_t step = context.step();
  const double seconds_per_step = lifecycle.seconds_per_step();
  const TableMetrics usage = MeasureTables(context);
  Json tables = Json::array();
  for (const TableMetrics::Entry& table : usage.tables) {
    // Between two placements nothing is known of the tables, which is not to say they are empty.
    if (!usage.shards.empty()) tables.push_back(UsageJson(table, {{"name", table.name}}));
  }

  Json servers = Json::array();
  for (const PeerId id : context.roster.servers()) {
    const Peer& server = context.roster.peers().at(id);
    if (server.is_hosted()) continue;
    const int slot = context.placement ? context.placement->SlotOf(id) : -1;
    Json& entry = servers.emplace_back(Entry(server, context.awake));
    entry["address"] = server.shown_address;
    entry["shard"] = slot < 0 ? Json() : Json(slot);
    entry["tables"] = slot < 0 || usage.shards.empty() ? Json() : UsageJson(usage.shards[slot]);
  }

  Json workers = Json::array();
  for (const auto& [id, worker] : context.roster.peers()) {
    if (worker.is_server()) continue;
    Json& entry = workers.emplace_back(Entry(worker, context.awake));
    entry["hardware"] = worker.hardware ? Json(*worker.hardware) : Json();
    entry["samples_per_second"] = context.leases.Has(id) ? context.leases.SpeedOf(id) : 0;
    entry["lease"] = LeaseJson(context.leases.LeaseOf(id));
    const int slot = context.roster.SlotHostedBy(id, context.placement);
    entry["shard"] = slot < 0 ? Json() : Json(slot);
  }

  const std::optional<Activity> activity = lifecycle.activity();
  const Resizer& resizer = lifecycle.resizer();
  const std::optional<Resizer::Refusal>& refusal = resizer.refusal();
  const bool paused = context.roster.workers() == 0 && membership.worker_joins() > 0 &&
                      !context.conclusion && lifecycle.phase() != Lifecycle::Phase::kExporting;
  Json status = {
      {"state", "running"},
      {"phase", context.conclusion ? kPhases.back() : kPhases[static_cast<int>(lifecycle.phase())]},
      {"paused", paused},
      {"step", step},
      {"total_steps", {}},
      {"samples_per_second", {}},
      {"seconds_left", {}},
      {"checkpoint_step", lifecycle.checkpoints().saved_step()},
      {"term", context.term},
      {"shards", resizer.shards()},
      {"wanted_shards", resizer.wanted()},
      {"resizing", resizer.under_way()},
      {"scale_refusal",
       refusal ? Json{{"servers", refusal->servers}, {"cause", refusal->cause}} : Json()},
      {"finishing", lifecycle.finishing()},
      {"last_worker_was_lost", membership.last_worker_was_lost()},
      {"awaited", waits.Awaited()},
      {"activity", activity ? Json(DescribeActivity(*activity)) : Json()},
      {"tables", tables},
      {"servers", servers},
      {"workers", workers},
      {"worker_joins", membership.worker_joins()}};
  if (context.job) {
    const StepPlan& plan = context.job->plan;
    status["total_steps"] = plan.total_steps();
    if (seconds_per_step > 0 && waits.Vacancy().empty()) {
      const double step_size = static_cast<double>(context.job->manifest.train_samples) /
                               static_cast<double>(plan.steps_per_epoch());
      status["samples_per_second"] = step_size / seconds_per_step;
      status["seconds_left"] = static_cast<double>(plan.total_steps() - step) * seconds_per_step;
    }
  }
  return status.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shoal::ps
