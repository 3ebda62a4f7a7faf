#include "ps/coordinator/status.h"

#include <nlohmann/json.hpp>

namespace shoal::ps {
namespace {

using Json = nlohmann::ordered_json;

Json Entry(const Peer& peer, absl::Duration now) {
  return {{"pid", peer.hello.pid},
          {"host", peer.hello.host},
          {"name", peer.hello.name.empty() ? Json() : Json(peer.hello.name)},
          {"silent_seconds", absl::ToDoubleSeconds(now - peer.last_heard)}};
}

Json LeaseJson(const std::optional<Lease>& lease) {
  if (!lease) return nullptr;
  const char* kind = lease->kind == LeaseKind::kTrain      ? "train"
                     : lease->kind == LeaseKind::kEvaluate ? "evaluate"
                                                           : "initialize";
  return {{"kind", kind}, {"step", lease->step}, {"begin", lease->begin}, {"end", lease->end}};
}

}  // namespace

std::vector<std::string> Awaited(const JobView& view) {
  const int64_t step = view.position.step;
  std::vector<std::string> awaited;
  if (view.waits_for_disk) awaited.emplace_back("room on the disk");
  if (!view.vacancy.empty()) awaited.push_back(view.vacancy);
  for (const PeerId id : view.roster.servers()) {
    const Peer& server = view.roster.peers().at(id);
    const int slot = view.placement ? view.placement->SlotOf(id) : -1;
    const bool behind = slot < 0 ? !view.placement && server.term != view.term
                                 : !view.roster.AllReached({id}, view.term, step) ||
                                       (view.leases.Finished() && !server.report.sum);
    // A server that has frozen holds up the workers, who would otherwise get the blame.
    if (behind || (slot >= 0 && view.now - server.last_heard > absl::Seconds(2))) {
      awaited.push_back(server.Name());
    }
  }
  for (const auto& [id, worker] : view.roster.peers()) {
    if (worker.is_server()) continue;
    const bool to_collect = view.final_lease && worker.collected != view.final_lease;
    if (view.leases.Awaits(id) || to_collect) awaited.push_back(worker.Name());
  }
  return awaited;
}

std::string StatusJson(const JobView& view) {
  const int64_t step = view.position.step;
  Json servers = Json::array();
  for (const PeerId id : view.roster.servers()) {
    const Peer& server = view.roster.peers().at(id);
    const int slot = view.placement ? view.placement->SlotOf(id) : -1;
    Json& entry = servers.emplace_back(Entry(server, view.now));
    entry["address"] = server.shown_address;
    entry["shard"] = slot < 0 ? Json() : Json(slot);
  }

  Json workers = Json::array();
  for (const auto& [id, worker] : view.roster.peers()) {
    if (worker.is_server()) continue;
    Json& entry = workers.emplace_back(Entry(worker, view.now));
    entry["hardware"] = worker.hardware ? Json(*worker.hardware) : Json();
    entry["samples_per_second"] = view.leases.Has(id) ? view.leases.SpeedOf(id) : 0;
    entry["lease"] = LeaseJson(view.leases.LeaseOf(id));
  }

  Json status = {{"state", "running"},
                 {"phase", view.phase},
                 {"step", step},
                 {"total_steps", {}},
                 {"samples_per_second", {}},
                 {"seconds_left", {}},
                 {"checkpoint_step", view.checkpoint_step},
                 {"term", view.term},
                 {"finishing", view.finishing},
                 {"last_worker_was_lost", view.last_worker_was_lost},
                 {"awaited", Awaited(view)},
                 {"servers", servers},
                 {"workers", workers},
                 {"worker_joins", view.worker_joins}};
  if (view.job) {
    const StepPlan& plan = view.job->plan;
    status["total_steps"] = plan.total_steps();
    if (view.seconds_per_step > 0 && view.vacancy.empty()) {
      const double step_size = static_cast<double>(view.job->manifest.train_samples) /
                               static_cast<double>(plan.steps_per_epoch());
      status["samples_per_second"] = step_size / view.seconds_per_step;
      status["seconds_left"] =
          static_cast<double>(plan.total_steps() - step) * view.seconds_per_step;
    }
  }
  return status.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shoal::ps
