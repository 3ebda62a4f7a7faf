#include "tools/cli/launch/job_commands.h"

#include "absl/strings/str_cat.h"
#include "common/base/process/memory_file.h"

namespace shoal::cli {
namespace {

void Append(std::vector<std::string>& words, const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
}

}  // namespace

absl::StatusOr<Child> JobCommands::StartFirstServer(const FileDescriptor& resolved_config) const {
  std::vector<std::string> command = {ProgramPath("shoal-server"), "--make-key", "--name=server-0"};
  Append(command, resources.ServerFlags(0, static_cast<int>(config.cluster.servers)));
  Append(command, first_server_flags);
  Append(command, {"--resolved", PathOf(resolved_config)});
  return Child::Start(command, "", {.inherited = resolved_config.number()});
}

absl::StatusOr<Child> JobCommands::StartMember(const ProcessSpec& spec, const std::string& key_file,
                                               int output) const {
  const std::optional<Allocation>& allocation = resources.allocation();
  std::vector<std::string> command = {ProgramPath("shoal-" + spec.role())};
  if (!metrics_peer.empty()) {
    command = {ProgramPath("shoal"), spec.role(), absl::StrCat(kMetricsToward, metrics_peer)};
  }
  Append(command, {"--join=" + config.output_dir, "--name=" + spec.name()});
  Append(command, member_flags);
  // Given by name, a key that the node cannot see is an error at once, and not a long wait.
  if (allocation && !key_file.empty()) command.push_back("--key-file=" + key_file);
  if (spec.is_worker) {
    Append(command, resources.WorkerFlags(spec.index, spec.workers));
    // The coordinator makes a supervised worker the main one, which an owner must be.
    if (owner == nullptr) command.emplace_back("--supervised");
    if (!script.empty()) command.emplace_back("--");
    Append(command, script);
  } else {
    Append(command, resources.ServerFlags(spec.index, spec.servers));
  }
  if (allocation) {
    const int node =
        spec.is_worker ? resources.NodeOfWorker(spec.index) : resources.NodeOfServer(spec.index);
    command = allocation->Step(node, spec.name(), command);
  }
  // srun answers SIGTERM by killing its step, whose shard the checkpoint would still need.
  return Child::Start(
      command, LogPath(spec.name()),
      {.log_is_optional = true, .own_session = allocation.has_value(), .output = output});
}

std::string JobCommands::LogPath(const std::string& name) const {
  return absl::StrCat(config.output_dir, "/logs/", name, ".log");
}

}  // namespace shoal::cli
