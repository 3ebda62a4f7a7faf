#include "tools/cli/bench/trial.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/cluster_file.h"
#include "tools/cli/bench/machine.h"
#include "tools/cli/bench/synthetic.h"

namespace shoal::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPause = std::chrono::milliseconds(50);
constexpr auto kTimeToDie = std::chrono::seconds(30);
// The time between two samples of memory, in multiples of the processor time that one takes.
constexpr int kSamplingInterval = 100;

// The servers and workers of a killed `train` are killed by the kernel, and become our children.
void AwaitOrphans() {
  for (const auto deadline = Clock::now() + kTimeToDie; Clock::now() < deadline;) {
    const pid_t ended = waitpid(-1, nullptr, WNOHANG);
    if (ended < 0) return;
    if (ended == 0) std::this_thread::sleep_for(kPause);
  }
}

// Leaves out the samples that workers died on: in a sweep, it is the size that kills them.
std::string Cause(const std::string& run_dir, std::string_view ending) {
  const ClusterFile cluster = ReadClusterFile(run_dir).value_or(ClusterFile());
  if (!cluster.worker_failure.empty()) return cluster.worker_failure;
  return std::string(absl::StripPrefix(ending, "failed: "));
}

// Runs `command` to its end, and returns the job's peak memory.
absl::StatusOr<int64_t> RunJob(const std::vector<std::string>& command, const std::string& folder,
                               int timeout_s) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const absl::Cleanup await_orphans = AwaitOrphans;
  ASSIGN_OR_RETURN(Child train, Child::Start(command, folder + "/output.txt"));
  // If the point does not fit, the kernel should end it rather than us or the user's other work.
  std::ofstream(absl::StrCat("/proc/", train.pid(), "/oom_score_adj")) << 1000;

  const auto deadline = Clock::now() + std::chrono::seconds(timeout_s);
  int64_t peak = 0;
  for (auto next_sample = Clock::now(); StopSignal() == 0 && train.Running();) {
    const auto now = Clock::now();
    if (now > deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("not done after ", timeout_s, " s (--timeout)"));
    }
    if (now >= next_sample) {
      const std::clock_t before = std::clock();
      peak = std::max(peak, FamilyMemory(train.pid()));
      next_sample = now + kSamplingInterval * std::chrono::microseconds(std::clock() - before);
    }
    std::this_thread::sleep_for(kPause);
  }
  if (StopSignal() != 0) return absl::CancelledError("stopped");
  if (train.exit_status() == 0) return peak;
  return absl::Status(
      train.exit_status() == 2 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
      Cause(folder + "/run", train.Ending()));
}

absl::StatusOr<Measurement> RunIn(const Options& options, const Point& point,
                                  const std::string& folder) {
  std::error_code ignored;
  RETURN_IF_ERROR(CreateDirectories(folder));
  const absl::Cleanup remove_what_is_large = [&] {
    for (const char* name : {"/data", "/run/checkpoints", "/run/model", "/run/trace"}) {
      std::filesystem::remove_all(folder + name, ignored);
    }
  };

  std::vector<std::string> command = {ProgramPath("shoal"), "train", "--", point.config_path};
  command.insert(command.end(), point.overrides.begin(), point.overrides.end());
  command.push_back("output_dir=" + folder + "/run");
  if (options.synthetic) {
    ASSIGN_OR_RETURN(const std::vector<std::string> overrides,
                     WriteSyntheticData(point.config, folder + "/data"));
    command.insert(command.end(), overrides.begin(), overrides.end());
  }
  ASSIGN_OR_RETURN(const int64_t peak, RunJob(command, folder, options.timeout_s));
  ASSIGN_OR_RETURN(Measurement result, MeasureRun(folder + "/run", options.warm_up));
  result.peak_memory_bytes = static_cast<double>(peak);
  return result;
}

}  // namespace

absl::StatusOr<Measurement> RunTrial(const Options& options, const Point& point,
                                     const std::string& folder) {
  const std::string previous = folder + ".previous";
  std::error_code error;
  std::filesystem::rename(folder, previous, error);
  const bool has_previous = !error;
  absl::StatusOr<Measurement> result = RunIn(options, point, folder);
  if (has_previous && !result.ok() && StopSignal() != 0) {
    std::filesystem::remove_all(folder, error);
    std::filesystem::rename(previous, folder, error);
  } else {
    std::filesystem::remove_all(previous, error);
  }
  return result;
}

}  // namespace shoal::bench
