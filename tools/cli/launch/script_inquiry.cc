#include "tools/cli/launch/script_inquiry.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/child.h"
#include "common/base/process/memory_file.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/transport/network.h"
#include "tools/cli/launch/orphans.h"
#include "tools/cli/slurm/allocation.h"

namespace shoal::cli {
namespace {

// The variable names the file into which shoal.join writes a ScriptJob, as one line.
constexpr const char* kAnswerVariable = "SHOAL_SETTINGS_FILE";
constexpr std::string_view kName = "settings";
constexpr absl::Duration kPause = absl::Milliseconds(20);
constexpr absl::Duration kReminderInterval = absl::Minutes(1);
// How long a script has to clean up after itself, once it has answered or been told to stop.
constexpr absl::Duration kTimeToEnd = absl::Seconds(10);

struct Inquiry {
  std::string answer;  // Empty if the script has ended without one.
  int exit_status = 0;
  std::string ending;
};

std::string WholeLineIn(const std::string& path) {
  std::string line = ReadFile(path, kMaxScriptJobBytes).value_or("");
  return line.ends_with('\n') ? line : "";
}

void AwaitEnd(Child& script) {
  for (absl::Duration waited; script.Running() && waited < kTimeToEnd; waited += kPause) {
    absl::SleepFor(kPause);
  }
}

absl::StatusOr<Inquiry> Inquire(const std::vector<std::string>& command,
                                const std::string& answer_path, double timeout_s) {
  // This runs after the script's own process is gone, which makes orphans of its children.
  const absl::Cleanup orphan_killer = [] { KillOrphansOf(std::string(kName), {}); };
  setenv(kAnswerVariable, answer_path.c_str(), /*replace=*/1);
  absl::StatusOr<Child> started = Child::Start(command, "");
  unsetenv(kAnswerVariable);
  ASSIGN_OR_RETURN(Child script, std::move(started));
  for (absl::Duration waited = kPause;; waited += kPause) {
    const bool running = script.Running();
    std::string answer = WholeLineIn(answer_path);
    if (StopSignal() != 0) {
      script.Signal(SIGTERM);
      AwaitEnd(script);
      return absl::CancelledError("stopped before any new step");
    }
    if (!answer.empty()) {
      AwaitEnd(script);
      return Inquiry{std::move(answer)};
    }
    if (!running) return Inquiry{"", script.exit_status(), script.Ending()};
    if (waited >= absl::Seconds(timeout_s)) {
      return absl::DeadlineExceededError(absl::StrCat(
          "waited ", timeout_s, " s for the script to call shoal.join (cluster.wait_timeout_s)"));
    }
    if (waited % kReminderInterval == absl::ZeroDuration()) {
      Log("waiting for the script to call shoal.join");
    }
    absl::SleepFor(kPause);
  }
}

// The script gets a worker's environment, so that it takes the path that it will take as one.
absl::StatusOr<Inquiry> InquireAsWorker(const std::vector<std::string>& script,
                                        const Config& given) {
  const std::string_view folder = given.output_dir.empty() ? kDefaultRunsFolder : given.output_dir;
  std::vector<std::string> command = {ProgramPath("shoal-worker"), absl::StrCat("--join=", folder),
                                      absl::StrCat("--name=", kName), "--key-file=", "--"};
  command.insert(command.end(), script.begin(), script.end());
  const double timeout_s = given.cluster.wait_timeout_s;

  ASSIGN_OR_RETURN(const std::optional<Allocation> allocation, Allocation::FromEnvironment());
  if (!allocation || allocation->on_a_node) {
    RETURN_IF_ERROR(FindProgram(script.front()).status());
    ASSIGN_OR_RETURN(const FileDescriptor file, CreateMemoryFile(""));
    // A wrapper around the script need not pass descriptors on, so the path leads to ours.
    return Inquire(command, absl::StrCat("/proc/", getpid(), "/fd/", file.number()), timeout_s);
  }
  // A login node is no place for the script. The nodes share the working directory with it.
  std::error_code ignored;
  const std::string path =
      std::filesystem::absolute(absl::StrCat(".shoal-settings-", RandomId()), ignored);
  RETURN_IF_ERROR(WriteFileAtomically(path, "", /*sync=*/false));
  const absl::Cleanup remover = [&path] { std::remove(path.c_str()); };
  return Inquire(allocation->Step(0, std::string(kName), command), path, timeout_s);
}

}  // namespace

absl::StatusOr<ScriptJob> AskScriptForJob(const std::vector<std::string>& script,
                                          const Config& given) {
  CatchStopSignals();
  AdoptOrphans();
  Log("running the script as far as shoal.join or Trainer.train, for its settings");
  ASSIGN_OR_RETURN(const Inquiry inquiry, InquireAsWorker(script, given));
  if (!inquiry.answer.empty()) return ScriptJob::Parse(inquiry.answer);
  absl::Status failure =
      absl::AbortedError(absl::StrCat(Quoted(absl::StrJoin(script, " ")), " ", inquiry.ending,
                                      " before it had given its settings, so nothing was trained"));
  if (inquiry.exit_status == 0) return failure;
  Conclude(failure);
  std::exit(inquiry.exit_status);
}

}  // namespace shoal::cli
