#ifndef TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_
#define TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/file_descriptor.h"
#include "common/base/process/child.h"
#include "common/config/config.h"
#include "tools/cli/launch/job_owner.h"
#include "tools/cli/launch/resources.h"
#include "tools/cli/supervisor/events.h"

namespace shoal::cli {

// The host of `shoal train --metrics` is an address of one node only. On the others, `shoal server`
// and `shoal worker` get this prefix and that host as their first word.
inline constexpr std::string_view kMetricsToward = "--metrics-toward=";

// The command lines of a job's processes. A member is any process but the first server.
struct JobCommands {
  const Config& config;
  const Resources& resources;
  std::vector<std::string> first_server_flags;
  std::vector<std::string> member_flags;
  // If set, members serve their metrics on the address by which their node reaches this host.
  std::string metrics_peer;
  // Empty for a built-in model, and if an owner cannot be started a second time.
  std::vector<std::string> script;
  JobOwner* owner = nullptr;  // Set if a script has started the job for itself.

  // `resolved_config` is a file of PackResolvedConfig's bytes, which must stay open.
  absl::StatusOr<Child> StartFirstServer(const FileDescriptor& resolved_config) const;
  // `key_file` is the job's, if it has one. `output` is as in ChildOptions.
  absl::StatusOr<Child> StartMember(const ProcessSpec& spec, const std::string& key_file,
                                    int output) const;

  std::string LogPath(const std::string& name) const;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_
