#include "ps/coordinator/wait_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/config/policy.h"
#include "ps/coordinator/descriptions.h"

namespace shoal::ps {
namespace {

// How long a finished job waits for workers that join slowly, which it would give its model.
constexpr absl::Duration kSlowJoinTime = absl::Minutes(10);
constexpr absl::Duration kFirstReminder = absl::Seconds(1);
constexpr absl::Duration kReminderInterval = absl::Minutes(1);
// A wait for members is reported after this long, or after a few of the usual steps.
constexpr absl::Duration kFirstReport = absl::Seconds(15);
constexpr int kStepsBeforeReport = 5;
constexpr size_t kMostNamed = 8;

}  // namespace

std::string WaitWatch::Vacancy() const {
  if (context_.conclusion) return "";
  const Roster& roster = context_.roster;
  const int64_t missing =
      lifecycle_.resizer().LeastServers() - std::ranges::count_if(roster.servers(), [&](PeerId id) {
        return roster.MayFillVacancy(roster.peers().at(id));
      });
  if (missing > 0) return Counted(missing, "more server") + " to join";
  const bool needs_no_worker =
      lifecycle_.phase() == Lifecycle::Phase::kExporting && !lifecycle_.final_lease();
  if (context_.leases.workers() > 0 || needs_no_worker) return "";
  return roster.workers() > 0 ? "a worker to read the model and the data" : "a worker to join";
}

std::vector<std::string> WaitWatch::Awaited() const {
  const Roster& roster = context_.roster;
  const std::optional<Placement>& placement = context_.placement;
  std::vector<std::string> awaited;
  if (lifecycle_.waits_for_disk()) awaited.emplace_back("room on the disk");
  if (const std::string vacancy = Vacancy(); !vacancy.empty()) {
    awaited.push_back(vacancy);
  } else if (lifecycle_.awaits_hosted_servers()) {
    awaited.emplace_back("more workers whose GPUs can hold a shard (cluster.shards_on)");
  }
  for (const PeerId id : roster.servers()) {
    const Peer& server = roster.peers().at(id);
    const int slot = placement ? placement->SlotOf(id) : -1;
    const bool behind = slot < 0 ? !placement && server.term != context_.term
                                 : !roster.AllReached({id}, context_.term, context_.step()) ||
                                       (context_.leases.Finished() && !server.report.sum);
    // A server that has frozen holds up the workers, who would otherwise get the blame.
    if (behind || (slot >= 0 && context_.awake - server.last_heard > absl::Seconds(2))) {
      awaited.push_back(server.Name());
    }
  }
  for (const auto& [id, worker] : roster.peers()) {
    if (worker.is_server()) continue;
    const bool to_collect =
        lifecycle_.final_lease() && worker.collected != lifecycle_.final_lease();
    if (context_.leases.Awaits(id) || context_.data_check.Awaits(id, context_.awake) ||
        to_collect) {
      awaited.push_back(worker.Name());
    }
  }
  return awaited;
}

void WaitWatch::CheckVacancy() {
  const Config& config = context_.config();
  const absl::Duration now = context_.awake;
  const std::string vacancy = Vacancy();
  if (vacancy.empty()) {
    staffed_at_ = now;
    reminded_at_ = -absl::InfiniteDuration();
  } else if (context_.options.was_finished && !context_.job_is_offered &&
             context_.roster.workers() == 0 &&
             now > (WorkersJoinSlowly(config) ? kSlowJoinTime : kEndGrace)) {
    context_.messenger.Log("the job in output_dir is done already");
    lifecycle_.Abort(absl::OkStatus());
  } else if (now - staffed_at_ > absl::Seconds(config.cluster.wait_timeout_s)) {
    context_.Conclude(
        absl::DeadlineExceededError(absl::StrCat("waited ", config.cluster.wait_timeout_s,
                                                 " s for ", vacancy, " (cluster.wait_timeout_s)")));
  } else if (now - staffed_at_ > kFirstReminder && now - reminded_at_ > kReminderInterval) {
    reminded_at_ = now;
    context_.messenger.Log("waiting for " + vacancy);
  }
}

void WaitWatch::ReportLongActivity() {
  const absl::Duration now = context_.awake;
  const Activity before = std::exchange(activity_, lifecycle_.activity().value_or(Activity()));
  if (activity_.name != before.name) {
    activity_since_ = now;
    next_activity_report_ = now + kFirstReport;
  } else if (activity_.done > before.done) {
    progressed_at_ = now;
  }
  if (activity_.name.empty() || now < next_activity_report_ || lifecycle_.waits_for_disk()) return;
  next_activity_report_ = now + kReminderInterval;
  context_.messenger.Log(absl::StrCat(DescribeActivity(activity_), ", for ",
                                      absl::ToInt64Seconds(now - activity_since_), " s now"));
}

void WaitWatch::ReportLongWait() {
  const absl::Duration now = context_.awake;
  // Waits for a vacancy and for the disk have reports of their own.
  if (context_.conclusion || lifecycle_.waits_for_disk() || !Vacancy().empty()) {
    progressed_at_ = now;
  }
  const absl::Duration waited = now - progressed_at_;
  const absl::Duration usual = absl::Seconds(lifecycle_.seconds_per_step());
  if (waited < std::max(kFirstReport, kStepsBeforeReport * usual) || now < next_report_) return;
  std::vector<std::string> awaited = Awaited();
  if (awaited.empty()) return;
  next_report_ = now + kReminderInterval;
  if (const size_t all = awaited.size(); all > kMostNamed) {
    awaited.resize(kMostNamed);
    awaited.push_back(absl::StrCat("and ", all - kMostNamed, " more"));
  }
  context_.messenger.Log(absl::StrCat("waiting for ", absl::StrJoin(awaited, ", "), ", for ",
                                      absl::ToInt64Seconds(waited), " s now, after step ",
                                      context_.step()));
}

}  // namespace shoal::ps
