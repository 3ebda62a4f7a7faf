// A child appends a line to a file in memory for each case: the failure, or nothing.
#include "tools/cli/doctor/case_processes.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/file_descriptor.h"
#include "common/base/process/child.h"
#include "common/base/process/memory_file.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(5);
constexpr int kMaxTimeoutsInARow = 2;

struct ChildOutcome {
  std::string ending;  // Empty if the child exited with status 0.
  bool timed_out = false;
};

// Passes on the lines of one child until it ends, or has been silent for `timeout`.
absl::StatusOr<ChildOutcome> RunChild(std::vector<std::string> command, size_t first,
                                      absl::Duration timeout,
                                      absl::FunctionRef<void(const std::string&)> on_line) {
  ASSIGN_OR_RETURN(const FileDescriptor file, CreateMemoryFile(""));
  command.push_back(absl::StrCat("--", kChildFlag, "=", first, ",", PathOf(file)));
  // What NVIDIA's libraries print must not get into the JSON on standard output.
  ASSIGN_OR_RETURN(
      Child child,
      Child::Start(command, "", {.output = STDERR_FILENO, .inherited = file.number()}));
  int64_t taken = 0;
  auto last_line = std::chrono::steady_clock::now();
  while (true) {
    const bool running = child.Running();
    const absl::Duration silence = absl::FromChrono(std::chrono::steady_clock::now() - last_line);
    ASSIGN_OR_RETURN(const int64_t size, file.Size());
    std::string text(size - taken, '\0');
    RETURN_IF_ERROR(file.ReadAt(taken, absl::MakeSpan(text)));
    if (const size_t end = text.find('\n'); end != std::string::npos) {
      on_line(text.substr(0, end));
      taken += static_cast<int64_t>(end) + 1;
      last_line = std::chrono::steady_clock::now();
    } else if (!running) {
      return ChildOutcome{child.exit_status() == 0 ? "" : "its process " + child.Ending()};
    } else if (silence > timeout) {
      return ChildOutcome{absl::StrCat("no result within ", absl::FormatDuration(timeout)), true};
    } else {
      absl::SleepFor(kPause);
    }
  }
}

}  // namespace

absl::Status RunInChildren(const std::vector<DoctorCase>& cases,
                           const std::vector<std::string>& command, absl::Duration timeout,
                           absl::FunctionRef<void(size_t, const std::string&)> report) {
  size_t next = 0;
  int timeouts = 0;
  while (next < cases.size()) {
    bool after_failure = false;
    ASSIGN_OR_RETURN(const ChildOutcome outcome,
                     RunChild(command, next, timeout, [&](const std::string& failure) {
                       if (next < cases.size()) report(next++, failure);
                       after_failure = !failure.empty();
                       timeouts = 0;
                     }));
    // A failure may be what ended the child, so the next case gets a process of its own.
    if (after_failure) continue;
    if (next == cases.size()) {
      if (outcome.ending.empty()) break;
      return absl::InternalError("while closing the devices after the last case: " +
                                 outcome.ending);
    }
    const std::string& check = cases[next].check;
    report(next++, outcome.ending.empty() ? "its process ended with no result" : outcome.ending);
    timeouts = outcome.timed_out ? timeouts + 1 : 0;
    while (timeouts == kMaxTimeoutsInARow && next < cases.size() && cases[next].check == check) {
      report(next++, "not run, because two cases before it gave no result in time");
    }
    if (next < cases.size() && cases[next].check != check) timeouts = 0;
  }
  return absl::OkStatus();
}

absl::Status RunAsChild(const std::vector<DoctorCase>& cases, std::string_view flag_value) {
  const std::pair<std::string, std::string> fields = absl::StrSplit(flag_value, ',');
  size_t first = 0;
  if (!absl::SimpleAtoi(fields.first, &first) || !fields.second.starts_with("/proc/self/fd/")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--", kChildFlag, " is only for the processes that the doctor starts"));
  }
  ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(fields.second, O_WRONLY));
  CaseRunner runner;
  for (size_t index = first; index < cases.size(); ++index) {
    const absl::Status status = runner.Run(cases[index]);
    const std::string failure =
        status.ok() ? ""
                    : Printable(status.message().empty() ? status.ToString() : status.message());
    ASSIGN_OR_RETURN(const int64_t size, file.Size());
    RETURN_IF_ERROR(file.WriteAt(size, failure + "\n"));
    // Destructors may wait for a GPU that will never finish.
    if (!status.ok() && !runner.Survived(cases[index])) _exit(0);
  }
  return absl::OkStatus();
}

}  // namespace shoal::cli
