#include "common/base/process/process.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/process/cpu_quota.h"
#include "common/base/system_failure.h"
#include "common/base/text.h"

namespace shoal {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};

std::atomic<int> stop_signal = 0;
std::atomic<int> stop_signal_count = 0;

}  // namespace

void InitProcess() {
  // A closed pipe or a file size limit is an error to report, not a reason to die silently.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // ZeroMQ allocates every chunk that it receives. By default glibc would give each back to the
  // kernel and fault it in again.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  // Each peer takes a few descriptors.
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

void CatchStopSignals() {
  for (const int number : kStopSignals) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int caught) {
      stop_signal = caught;
      ++stop_signal_count;
    };
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

int StopSignal() { return stop_signal; }
int StopSignalCount() { return stop_signal_count; }

absl::Status RestartProcess() {
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  std::error_code ignored;
  // The kernel marks a program that has been replaced since it started, as by a build.
  const std::string program(absl::StripSuffix(
      std::filesystem::read_symlink("/proc/self/exe", ignored).native(), " (deleted)"));
  // A signal that was only noted from here on would be forgotten.
  for (const int number : kStopSignals) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  if (StopSignal() != 0) return absl::OkStatus();
  execv(program.c_str(), argv.data());
  return SystemFailure(program, "run it again", errno);
}

std::string LogLine(std::string_view line) {
  return absl::StrCat(absl::FormatTime("%H:%M:%S ", absl::Now(), absl::LocalTimeZone()),
                      Printable(line), "\n");
}

void Log(std::string_view line) { std::fputs(LogLine(line).c_str(), stderr); }

int Conclude(const absl::Status& outcome) {
  if (outcome.ok()) return 0;
  const bool stopped = absl::IsCancelled(outcome);
  const std::string line =
      absl::StrCat(stopped ? "" : kErrorPrefix, Printable(outcome.message()), "\n");
  std::fputs(line.c_str(), stderr);
  if (stopped && StopSignal() != 0) return 128 + StopSignal();
  return absl::IsInvalidArgument(outcome) ? 2 : 1;
}

int AvailableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                      ? CPU_COUNT(&mask)
                      : std::thread::hardware_concurrency();
  cores = std::min(cores, CpuQuota().value_or(cores));
  // Not every cluster confines its jobs.
  if (int64_t given; absl::SimpleAtoi(EnvironmentVariable("SLURM_CPUS_ON_NODE"), &given)) {
    cores = std::min(cores, given);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

std::string EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace shoal
