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
  std::map<Vital, double> vitals;
  std::map<std::string, double, std::less<>> phase_seconds;
  std::map<const Pulse*, Clock::time_point> beats;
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

void SetVital(Vital vital, double value) {
  Locked([&](State& state) { state.vitals[vital] = value; });
}

void AddToVital(Vital vital, double amount) {
  Locked([&](State& state) { state.vitals[vital] += amount; });
}

std::map<Vital, double> ReadVitals() {
  return Locked([](const State& state) { return state.vitals; });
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

Pulse::~Pulse() {
  Locked([this](State& state) { state.beats.erase(this); });
}

void Pulse::Beat() const {
  Locked([this](State& state) { state.beats[this] = Clock::now(); });
}

absl::Duration Pulse::LongestSilence() {
  return Locked([](const State& state) {
    absl::Duration longest;
    for (const auto& [pulse, beat] : state.beats) {
      longest = std::max(longest, absl::FromChrono(Clock::now() - beat));
    }
    return longest;
  });
}

}  // namespace shoal
