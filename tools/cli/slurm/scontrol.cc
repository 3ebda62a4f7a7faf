#include "tools/cli/slurm/scontrol.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/child.h"
#include "common/base/process/memory_file.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

constexpr int64_t kMaxOutputBytes = 64 << 20;
constexpr absl::Duration kTimeout = absl::Minutes(1);

// One task of an array has the array's own id, by which scontrol would mean all its tasks. Other
// jobs may have inherited an array's variables from the task that submitted them.
std::string OwnJob() {
  const std::string job = EnvironmentVariable("SLURM_JOB_ID");
  const bool names_array = job == EnvironmentVariable("SLURM_ARRAY_JOB_ID");
  return absl::StrCat(job, names_array ? "_" + EnvironmentVariable("SLURM_ARRAY_TASK_ID") : "");
}

// Returns the process once it has ended.
absl::StatusOr<Child> RunScontrol(std::vector<std::string> words, const std::string& log_path) {
  words.insert(words.begin(), {"/usr/bin/env", "scontrol"});
  ASSIGN_OR_RETURN(Child scontrol, Child::Start(words, log_path, {.own_session = true}));
  for (const absl::Time began = absl::Now(); scontrol.Running();
       absl::SleepFor(absl::Milliseconds(2))) {
    if (absl::Now() - began > kTimeout) {
      return absl::DeadlineExceededError("scontrol did not answer for a minute");
    }
  }
  return scontrol;
}

absl::StatusOr<std::string> ScontrolOutput(const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(const FileDescriptor file, CreateMemoryFile(""));
  ASSIGN_OR_RETURN(const Child scontrol, RunScontrol(words, PathOf(file)));
  ASSIGN_OR_RETURN(std::string output, ReadFile(PathOf(file), kMaxOutputBytes));
  if (scontrol.exit_status() == 0) return output;
  return absl::UnavailableError(
      absl::StrCat("scontrol failed: ", absl::StripAsciiWhitespace(output)));
}

// Reads a list such as "gpu:a100:2(IDX:0,3),nic:1(CNT:1)".
int CountGpusIn(std::string_view resources) {
  int total = 0;
  for (std::string_view entry : absl::StrSplit(resources, ',')) {
    entry = entry.substr(0, entry.find('('));
    int count = 0;
    if (entry.starts_with("gpu:") && absl::SimpleAtoi(entry.substr(entry.rfind(':') + 1), &count)) {
      total = std::min(total + std::clamp(count, 0, kMaxGpusPerNode), kMaxGpusPerNode);
    }
  }
  return total;
}

}  // namespace

std::vector<NodeGroup> ParseNodeGroups(std::string_view text) {
  std::vector<NodeGroup> groups;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    std::vector<std::string_view> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (fields.empty() || !absl::ConsumePrefix(fields.data(), "Nodes=")) continue;
    groups.push_back({std::string(fields[0])});
    for (std::string_view field : fields) {
      if (absl::ConsumePrefix(&field, "GRES=")) groups.back().gpus = CountGpusIn(field);
    }
  }
  return groups;
}

absl::StatusOr<std::vector<NodeGroup>> AskForOwnNodes() {
  ASSIGN_OR_RETURN(const std::string job, ScontrolOutput({"--details", "show", "job", OwnJob()}));
  std::vector<NodeGroup> nodes;
  for (const NodeGroup& group : ParseNodeGroups(job)) {
    std::string names = group.names;
    if (names.find_first_of("[,") != std::string::npos) {
      ASSIGN_OR_RETURN(names, ScontrolOutput({"show", "hostnames", group.names}));
    }
    for (const std::string_view name : absl::StrSplit(names, '\n', absl::SkipEmpty())) {
      // A line with a space is a warning.
      if (!absl::StrContains(name, ' ')) nodes.push_back({std::string(name), group.gpus});
    }
  }
  return nodes;
}

absl::Status RequeueOwnJob() {
  Log(absl::StrCat("requeueing Slurm job ", OwnJob(), ", which will resume"));
  const absl::StatusOr<Child> scontrol = RunScontrol({"requeue", OwnJob()}, "");
  // A requeue ends every process of the job, and may reach scontrol before it has returned.
  if (scontrol.ok() && (scontrol->exit_status() == 0 || scontrol->killed())) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat(scontrol.ok()
                                                 ? "scontrol requeue " + scontrol->Ending()
                                                 : std::string(scontrol.status().message()),
                                             "; submit the job again"));
}

}  // namespace shoal::cli
