// This process's running figures, for whoever watches it. Everything here is thread-safe.
#ifndef COMMON_BASE_MONITOR_PROCESS_METRICS_H_
#define COMMON_BASE_MONITOR_PROCESS_METRICS_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace shoal {

// docs/running.md#monitoring says what each one means.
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

// Returns the metrics that have been set or added to.
std::map<ProcessMetric, double> ReadProcessMetrics();

// The time spent in each phase is kept only after StartTimingPhases.
void StartTimingPhases();
bool TimingPhases();
void AddPhaseTime(std::string_view phase, absl::Duration time);
std::map<std::string, double, std::less<>> ReadPhaseSeconds();

// Lets /healthz see whether a loop, which calls Beat, is still running.
class LoopWatchdog {
 public:
  LoopWatchdog() { Beat(); }
  LoopWatchdog(const LoopWatchdog&) = delete;
  LoopWatchdog& operator=(const LoopWatchdog&) = delete;
  ~LoopWatchdog();

  void Beat() const;

  // The longest time since any watchdog's last beat, or zero if there is no watchdog.
  static absl::Duration LongestSilence();
};

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_PROCESS_METRICS_H_
