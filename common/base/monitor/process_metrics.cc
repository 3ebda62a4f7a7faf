#include "common/base/monitor/process_metrics.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "absl/base/no_destructor.h"
#include "common/base/mutex.h"

namespace shoal {
namespace {

using Clock = std::chrono::steady_clock;

struct State {
  Mutex mutex;
  std::map<ProcessMetric, double> metrics ABSL_GUARDED_BY(mutex);
  std::map<std::string, double, std::less<>> phase_seconds ABSL_GUARDED_BY(mutex);
  std::map<const LoopWatchdog*, Clock::time_point> beats ABSL_GUARDED_BY(mutex);
};

// The state is never destroyed, because threads may report while the process exits.
absl::NoDestructor<State> state;
std::atomic<bool> timing_phases = false;

}  // namespace

void SetProcessMetric(ProcessMetric metric, double value) {
  const MutexLock lock(state->mutex);
  state->metrics[metric] = value;
}

void AddToProcessMetric(ProcessMetric metric, double amount) {
  const MutexLock lock(state->mutex);
  state->metrics[metric] += amount;
}

std::map<ProcessMetric, double> ReadProcessMetrics() {
  const MutexLock lock(state->mutex);
  return state->metrics;
}

void StartTimingPhases() { timing_phases = true; }
bool TimingPhases() { return timing_phases; }

void AddPhaseTime(std::string_view phase, absl::Duration time) {
  const MutexLock lock(state->mutex);
  // The wall clock may be set back, and a counter must not fall.
  state->phase_seconds[std::string(phase)] += std::max(0.0, absl::ToDoubleSeconds(time));
}

std::map<std::string, double, std::less<>> ReadPhaseSeconds() {
  const MutexLock lock(state->mutex);
  return state->phase_seconds;
}

LoopWatchdog::~LoopWatchdog() {
  const MutexLock lock(state->mutex);
  state->beats.erase(this);
}

void LoopWatchdog::Beat() const {
  const MutexLock lock(state->mutex);
  state->beats[this] = Clock::now();
}

absl::Duration LoopWatchdog::LongestSilence() {
  const MutexLock lock(state->mutex);
  absl::Duration longest;
  for (const auto& [watchdog, beat] : state->beats) {
    longest = std::max(longest, absl::FromChrono(Clock::now() - beat));
  }
  return longest;
}

}  // namespace shoal
