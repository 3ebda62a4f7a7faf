#ifndef PS_RUN_RUN_HISTORY_H_
#define PS_RUN_RUN_HISTORY_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ps/run/event_log.h"
#include "ps/run/line_file.h"

namespace shoal::ps {

// The files that have a line for each step or evaluation of a run: metrics.jsonl,
// evaluations.jsonl and TensorBoard's events. Lines that cannot be written wait in memory.
class RunHistory {
 public:
  using Json = nlohmann::ordered_json;

  static absl::StatusOr<RunHistory> Open(const std::string& run_dir);

  // Drops the lines of the steps after `step`, and of the evaluations from `step` on.
  absl::Status GoBackTo(int64_t step);
  // Begins an event file in which the same is void. There are no events unless this succeeds.
  absl::Status BeginEvents(const std::string& run_dir, int64_t step);

  absl::Status AddStep(const Json& line) { return Add(metrics_, "train", line); }
  absl::Status AddEvaluation(const Json& line) { return Add(evaluations_, "eval", line); }
  // Writes the lines that wait.
  absl::Status Flush();

  const LineFile& evaluations() const { return evaluations_; }
  // How many steps had each staleness.
  absl::StatusOr<Json> StalenessHistogram() const;

 private:
  RunHistory(LineFile metrics, LineFile evaluations)
      : metrics_(std::move(metrics)), evaluations_(std::move(evaluations)) {}

  absl::Status Add(LineFile& file, const char* section, const Json& line);

  LineFile metrics_;
  LineFile evaluations_;
  std::optional<EventLog> events_;
};

// The `time` of a line that is written now.
double UnixSeconds();

}  // namespace shoal::ps

#endif  // PS_RUN_RUN_HISTORY_H_
