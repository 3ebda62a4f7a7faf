// This process's running figures, for whoever watches it. Everything here is thread-safe.
#ifndef COMMON_BASE_MONITOR_PROCESS_METRICS_H_
#define COMMON_BASE_MONITOR_PROCESS_METRICS_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace shoal {

// docs/monitoring.md says what each one means.
enum class ProcessMetric {
  kStep,
  kLoss,
  kLearningRate,
  kGradientNorm,
  kSamplesPerSecond,
  kStaleness,
  kWorkers,
  kServers,
  kSamples,
  kSentBytes,
  kReceivedBytes,
  kSharedBytes,
  kBadMessages,
  kRefusedConnections,
};

void SetProcessMetric(ProcessMetric metric, double value);
void AddToProcessMetric(ProcessMetric metric, double amount);

// Those that have been set or added to.
std::map<ProcessMetric, double> ReadProcessMetrics();

// Phases are timed only after this.
void StartTimingPhases();
bool TimingPhases();
void AddPhaseTime(std::string_view phase, absl::Duration time);
std::map<std::string, double, std::less<>> ReadPhaseSeconds();

// Shows that a loop is turning, for as long as it exists.
class LoopWatchdog {
 public:
  LoopWatchdog() { Beat(); }
  LoopWatchdog(const LoopWatchdog&) = delete;
  LoopWatchdog& operator=(const LoopWatchdog&) = delete;
  ~LoopWatchdog();

  void Beat() const;

  // Since the last beat of the one that has been silent longest; zero if there is none.
  static absl::Duration LongestSilence();
};

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_PROCESS_METRICS_H_
