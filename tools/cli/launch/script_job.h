// What a script says about the job that it wants. worker/python/shoal/_launching.py writes it.
#ifndef TOOLS_CLI_LAUNCH_SCRIPT_JOB_H_
#define TOOLS_CLI_LAUNCH_SCRIPT_JOB_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::cli {

// The folder, within the working directory, of the runs that name no output_dir.
inline constexpr std::string_view kDefaultRunsFolder = "runs";
inline constexpr size_t kMaxScriptJobBytes = 4 << 20;

struct ScriptJob {
  // Reads a JSON object with these fields.
  static absl::StatusOr<ScriptJob> Parse(std::string_view json);

  // Returns the job's config. Its default output_dir follows from `name`, `identity` and the keys
  // that shape the result. TakeDefaultFolder makes a new folder of that name.
  absl::StatusOr<Config> ConfigWith(const std::vector<std::string>& overrides) const;

  std::string settings;  // As ParseScriptConfig takes them.
  std::string name;      // A plain file name.
  std::string identity;  // Differs between scripts, and between the jobs of one script.
  // Why the script cannot start further workers like itself. Empty if it can.
  std::string why_alone;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_SCRIPT_JOB_H_
