#ifndef PS_RUN_EVENT_LOG_H_
#define PS_RUN_EVENT_LOG_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ps/run/line_file.h"

namespace shoal::ps {

// One of TensorBoard's event files. Readers take a folder's files in the order of their names.
class EventLog {
 public:
  // Adds a file to `folder`, which voids what the earlier ones say of `first_step` and later steps.
  static absl::StatusOr<EventLog> Begin(const std::string& folder, int64_t first_step, double time);

  // Writes the numbers of a line of metrics.jsonl or evaluations.jsonl, each as `section`/name, at
  // the line's `step` and `time`. What cannot be written is kept, as by LineFile.
  absl::Status Add(std::string_view section, const nlohmann::ordered_json& line);

 private:
  explicit EventLog(LineFile file) : file_(std::move(file)) {}

  LineFile file_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_EVENT_LOG_H_
