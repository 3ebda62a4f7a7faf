#include "ps/coordinator/memory_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/shown_size.h"
#include "common/base/text.h"
#include "common/tables/row_forms.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {
namespace {

// About what a server needs for a row beside its record: its id, and its place in an index.
constexpr double kIndexBytesPerRow = 32;

// The settings with which the job's tables would be smaller.
std::vector<std::string> Savings(const Job& job) {
  const std::vector<TableSpec>& tables = job.manifest.parameters.tables();
  const TableOptimizer optimizer = job.config.tables.OptimizerBeside(job.config.optimizer);
  std::vector<std::string> savings;
  if (std::ranges::any_of(tables, [optimizer](const TableSpec& table) {
        return OptimizerFloats(table, optimizer) > 1;
      })) {
    savings.emplace_back("tables.optimizer=rowwise_adagrad");
  }
  if (std::ranges::any_of(tables,
                          [](const TableSpec& table) { return !table.rows && !table.frozen; })) {
    savings.emplace_back("a higher min_count or a lower expire_after_steps in its tables");
  }
  return savings;
}

}  // namespace

void MemoryWatch::OnStart() {
  if (first_step_ && *first_step_ <= context_.step()) return;
  first_step_ = context_.step();
  first_usage_ = MeasureTables(context_).tables;
}

void MemoryWatch::Check(bool steps_to_come) {
  if (context_.conclusion || context_.job->manifest.parameters.tables().empty()) return;
  if (!context_.roster.AnyIsShortOfMemory()) return;
  for (const PeerId id : context_.placement->slots) {
    const Peer* server = context_.roster.Find(id);
    if (server == nullptr || server->report.placed_term != context_.term) continue;
    const std::optional<MemoryShortage>& shortage = server->report.shortage;
    if (!shortage) continue;
    if (!steps_to_come && context_.roster.AllReached({id}, context_.term, context_.step())) {
      continue;
    }
    const std::string cause =
        absl::StrCat(server->Name(), " is running out of memory: its tables hold ",
                     ShownSize(static_cast<double>(shortage->table_bytes)), ", and ",
                     ShownSize(static_cast<double>(shortage->free_bytes)), " are free");
    context_.messenger.Log(cause + "; ending the job");
    context_.Conclude(absl::ResourceExhaustedError(absl::StrCat(cause, ". ", DescribeNeed())));
    concluded_ = true;
    return;
  }
}

std::string MemoryWatch::DescribeNeed() const {
  const Job& job = *context_.job;
  const std::vector<TableSpec>& tables = job.manifest.parameters.tables();
  const std::vector<TableMetrics::Entry> usage = MeasureTables(context_).tables;
  const RowForm records = job.BucketStateForm();
  const int64_t steps_seen = context_.step() - first_step_.value_or(context_.step());
  const int64_t steps_left = job.plan.total_steps() - context_.step();
  double bytes = 0;
  bool fills_rows = false;
  bool takes_new_ids = false;
  for (size_t index = 0; index < tables.size(); ++index) {
    const TableSpec& table = tables[index];
    auto needed = static_cast<double>(usage[index].bytes);
    if (!table.frozen && table.rows) {
      fills_rows = true;
      needed =
          std::max(needed, static_cast<double>(*table.rows) * (records[index] + kIndexBytesPerRow));
    } else if (!table.frozen) {
      takes_new_ids = true;
      if (steps_seen > 0) {
        const double growth =
            std::max(0.0, needed - static_cast<double>(first_usage_[index].bytes));
        needed += growth * static_cast<double>(steps_left) / static_cast<double>(steps_seen);
      }
    }
    bytes += needed;
  }

  std::vector<std::string> terms;
  if (fills_rows) terms.emplace_back("when all rows are stored");
  if (takes_new_ids && steps_seen > 0) {
    terms.push_back(absl::StrCat("if new ids keep coming at this rate for the remaining ",
                                 Counted(steps_left, "step")));
  }
  const bool is_estimate = takes_new_ids ? steps_seen > 0 : fills_rows;
  const ClusterConfig& cluster = job.config.cluster;
  return absl::StrCat("The job's tables need ", is_estimate ? "about " : "at least ",
                      ShownSize(bytes * static_cast<double>(cluster.replicas)), " over all servers",
                      cluster.replicas > 1 ? ", with their second copies" : "",
                      terms.empty() ? "" : ", ", absl::StrJoin(terms, " and "));
}

std::optional<absl::Status> MemoryWatch::Outcome(int64_t saved_step,
                                                 const absl::Status& save_failure) const {
  if (!concluded_) return std::nullopt;
  std::string message(context_.conclusion->message());
  if (saved_step < context_.step()) {
    absl::StrAppend(&message, ". Step ", context_.step(), " could not be saved: ",
                    save_failure.ok() ? "a shard was lost" : save_failure.message());
  }
  absl::StrAppend(&message,
                  ". With more servers (cluster.servers) or more memory, the same command ",
                  saved_step > 0 ? absl::StrCat("resumes from the checkpoint of step ", saved_step)
                                 : "starts again");
  if (const std::vector<std::string> savings = Savings(*context_.job); !savings.empty()) {
    absl::StrAppend(&message, "; a new run needs less with ", absl::StrJoin(savings, ", or with "));
  }
  return absl::ResourceExhaustedError(message);
}

}  // namespace shoal::ps
