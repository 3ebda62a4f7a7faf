// What every Shoal program does alike: start up, log, stop on a signal, and exit.
#ifndef COMMON_BASE_PROCESS_PROCESS_H_
#define COMMON_BASE_PROCESS_PROCESS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace shoal {

// Processes of different versions refuse to work together.
inline constexpr std::string_view kVersion = "0.3.0";

// Call first in main.
void InitProcess();

// From now on SIGINT, SIGTERM, SIGHUP and SIGUSR1 only set StopSignal. Under nohup, SIGHUP stays
// ignored.
void CatchStopSignals();

// The last stop signal that was caught, or 0.
int StopSignal();
// How many stop signals have been caught.
int StopSignalCount();

// Replaces this process with a new run of its command line. Returns if a stop signal has come.
absl::Status RestartProcess();

// `line`, made printable, after the time of day and before a line break.
std::string LogLine(std::string_view line);

// Writes LogLine(line) to standard error. Thread-safe.
void Log(std::string_view line);

// Prints `outcome` unless it is OK, and returns the exit status for it: 2 for InvalidArgument,
// 128 plus StopSignal for Cancelled, and 1 for any other failure.
int Conclude(const absl::Status& outcome);

// What Conclude prints before an error's message.
inline constexpr std::string_view kErrorPrefix = "error: ";

// The cores that this process may use, given its affinity mask, its control group's quota and what
// Slurm gave it.
int AvailableCores();

// Returns the variable's value, or an empty string if it is not set.
std::string EnvironmentVariable(const char* name);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_PROCESS_H_
