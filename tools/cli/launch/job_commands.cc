#include "tools/cli/launch/job_commands.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/memory_file.h"
#include "tools/cli/launch/node_metrics.h"

namespace shoal::cli {
namespace {

void Append(std::vector<std::string>& words, const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// `last_words` end the command.
Post Member(const JobCommands& job, const std::string& role, int index, int node,
            const std::string& key_file, const std::vector<std::string>& last_words, int output) {
  const std::optional<Allocation>& allocation = job.resources.allocation();
  const std::string name = MemberName(role, index);
  std::vector<std::string> command = {ProgramPath("shoal-" + role)};
  if (!job.metrics_peer.empty()) {
    command = {ProgramPath("shoal"), role, absl::StrCat(kMetricsToward, job.metrics_peer)};
  }
  Append(command, {"--join=" + job.config.output_dir, "--name=" + name});
  Append(command, job.member_flags);
  // Given by name, a key that the node cannot see is an error at once, and not a long wait.
  if (allocation && !key_file.empty()) command.push_back("--key-file=" + key_file);
  Append(command, last_words);
  if (allocation) command = allocation->Step(node, name, command);
  // srun answers SIGTERM by killing its step, whose shard the checkpoint would still need.
  return {std::move(command),
          job.LogPath(name),
          {.log_is_optional = true, .own_session = allocation.has_value(), .output = output}};
}

}  // namespace

std::string MemberName(std::string_view role, int index) { return absl::StrCat(role, "-", index); }

Post JobCommands::FirstServer(const FileDescriptor& resolved_config) const {
  std::vector<std::string> command = {ProgramPath("shoal-server"), "--make-key", "--name=server-0"};
  Append(command, resources.ServerFlags(0));
  Append(command, first_server_flags);
  Append(command, {"--resolved", PathOf(resolved_config)});
  return {std::move(command), "", {.inherited = resolved_config.number()}};
}

Post JobCommands::Server(int index, const std::string& key_file) const {
  return Member(*this, "server", index, resources.NodeOfServer(index), key_file,
                resources.ServerFlags(index), /*output=*/-1);
}

Post JobCommands::Worker(int index, int workers, const std::string& key_file, int output) const {
  std::vector<std::string> words = resources.WorkerFlags(index, workers);
  words.emplace_back("--supervised");
  if (!script.empty()) words.emplace_back("--");
  Append(words, script);
  return Member(*this, "worker", index, resources.NodeOfWorker(index), key_file, words, output);
}

std::string JobCommands::LogPath(const std::string& name) const {
  return absl::StrCat(config.output_dir, "/logs/", name, ".log");
}

}  // namespace shoal::cli
