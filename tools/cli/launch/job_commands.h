#ifndef TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_
#define TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/file_descriptor.h"
#include "common/config/config.h"
#include "tools/cli/launch/post.h"
#include "tools/cli/launch/resources.h"

namespace shoal::cli {

// The name of a server or worker and of its log. Roster::Collectors knows our workers by it.
std::string MemberName(std::string_view role, int index);

// How the processes of a job are started.
struct JobCommands {
  const Config& config;
  const Resources& resources;
  std::vector<std::string> first_server_flags;
  std::vector<std::string> member_flags;  // For all other servers, and all workers.
  // If set, members serve their metrics on the address by which their node reaches this host.
  std::string metrics_peer;
  std::vector<std::string> script;  // Empty for a built-in model.

  // `resolved_config` is a file of PackResolvedConfig's bytes, which must stay open.
  Post FirstServer(const FileDescriptor& resolved_config) const;
  // `key_file` is the job's, if it has one.
  Post Server(int index, const std::string& key_file) const;
  // For one of `workers`. `output` is as in ChildOptions.
  Post Worker(int index, int workers, const std::string& key_file, int output) const;

  std::string LogPath(const std::string& name) const;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_JOB_COMMANDS_H_
