#include "ps/run/run_history.h"

#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

// The whole number under `key` in one of our own lines.
std::optional<int64_t> Field(std::string_view line, const char* key) {
  const RunHistory::Json json = ParseOrderedJson(line);
  const auto found = json.find(key);
  if (found == json.end() || !found->is_number_integer()) return std::nullopt;
  return found->get<int64_t>();
}

absl::Status DropStepsAfter(LineFile& file, int64_t step) {
  return file.DropFromEnd(
      [step](std::string_view line) { return Field(line, "step").value_or(step + 1) <= step; });
}

}  // namespace

double UnixSeconds() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

absl::StatusOr<RunHistory> RunHistory::Open(const std::string& run_dir) {
  ASSIGN_OR_RETURN(LineFile metrics, LineFile::Open(run_dir + "/metrics.jsonl"));
  ASSIGN_OR_RETURN(LineFile evaluations, LineFile::Open(run_dir + "/evaluations.jsonl"));
  return RunHistory(std::move(metrics), std::move(evaluations));
}

absl::Status RunHistory::GoBackTo(int64_t step) {
  RETURN_IF_ERROR(DropStepsAfter(metrics_, step));
  return DropStepsAfter(evaluations_, step - 1);
}

// The evaluation after `step` will come again, so that step is voided too, and its line repeated.
// A folder without events gets all the lines.
absl::Status RunHistory::BeginEvents(const std::string& run_dir, int64_t step) {
  const std::string folder = run_dir + "/tensorboard";
  const int64_t first_step = IsDirectory(folder) ? step : 0;
  events_.reset();
  ASSIGN_OR_RETURN(events_, EventLog::Begin(folder, first_step, UnixSeconds()));
  absl::Status added;
  const auto repeat = [&](const char* section, const LineFile& file) {
    return file.ForEachLine([&](std::string_view text) {
      if (!added.ok() || Field(text, "step").value_or(-1) < first_step) return;
      const Json line = ParseOrderedJson(text);
      if (line.value("time", Json()).is_number()) added = events_->Add(section, line);
    });
  };
  RETURN_IF_ERROR(repeat("train", metrics_));
  RETURN_IF_ERROR(repeat("eval", evaluations_));
  return added;
}

absl::Status RunHistory::Add(LineFile& file, const char* section, const Json& line) {
  absl::Status status = file.Append(line.dump() + "\n");
  if (events_) status.Update(events_->Add(section, line));
  return status;
}

absl::Status RunHistory::Flush() {
  RETURN_IF_ERROR(metrics_.Append(""));
  return evaluations_.Append("");
}

// The file has each applied step once, whatever was resumed or replayed.
absl::StatusOr<RunHistory::Json> RunHistory::StalenessHistogram() const {
  std::map<int64_t, int64_t> counts;
  RETURN_IF_ERROR(metrics_.ForEachLine([&counts](std::string_view line) {
    if (const auto staleness = Field(line, "staleness")) ++counts[*staleness];
  }));
  Json histogram = Json::object();
  for (const auto& [staleness, steps] : counts) histogram[absl::StrCat(staleness)] = steps;
  return histogram;
}

}  // namespace shoal::ps
