#include "common/base/monitor/process_metrics.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>

namespace shoal {
namespace {

using Clock = std::chrono::steady_clock;

struct State {
  std::mutex mutex;  // Guards all below.
  std::map<ProcessMetric, double> metrics;
  std::map<std::string, double, std::less<>> phase_seconds;
  std::map<const LoopWatchdog*, Clock::time_point> beats;
};

State& TheState() {
  static State& state = *new State;  // Never freed: threads may report while the process exits.
  return state;
}

template <typename Use>
auto Locked(const Use& use) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  return use(state);
}

std::atomic<bool> timing_phases = false;

}  // namespace

void SetProcessMetric(ProcessMetric metric, double value) {
  Locked([&](State& state) { state.metrics[metric] = value; });
}

void AddToProcessMetric(ProcessMetric metric, double amount) {
  Locked([&](State& state) { state.metrics[metric] += amount; });
}

std::map<ProcessMetric, double> ReadProcessMetrics() {
  return Locked([](const State& state) { return state.metrics; });
}

void StartTimingPhases() { timing_phases = true; }
bool TimingPhases() { return timing_phases; }

void AddPhaseTime(std::string_view phase, absl::Duration time) {
  // The wall clock may be set back, and a counter must not fall.
  const double seconds = std::max(0.0, absl::ToDoubleSeconds(time));
  Locked([&](State& state) { state.phase_seconds[std::string(phase)] += seconds; });
}

std::map<std::string, double, std::less<>> ReadPhaseSeconds() {
  return Locked([](const State& state) { return state.phase_seconds; });
}

LoopWatchdog::~LoopWatchdog() {
  Locked([this](State& state) { state.beats.erase(this); });
}

void LoopWatchdog::Beat() const {
  Locked([this](State& state) { state.beats[this] = Clock::now(); });
}

absl::Duration LoopWatchdog::LongestSilence() {
  return Locked([](const State& state) {
    absl::Duration longest;
    for (const auto& [watchdog, beat] : state.beats) {
      longest = std::max(longest, absl::FromChrono(Clock::now() - beat));
    }
    return longest;
  });
}

}  // namespace shoal
