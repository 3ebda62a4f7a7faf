#include "tests/cuda_emulator/machine.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/philox.h"

namespace shoal::emulator {
namespace {

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int Count(const char* name, int fallback) {
  const std::string_view text = Setting(name);
  int count = fallback;
  if (!text.empty() && !(absl::SimpleAtoi(text, &count) && count >= 0)) {
    Die(absl::StrCat(name, " is not a count"));
  }
  return count;
}

bool MayCrash(int gpu) { return HasFault(kCrash) && gpu == GpuCount() - 1; }

int launches_towards_crash = 0;

}  // namespace

bool HasFault(std::string_view fault) { return Setting("SHOAL_EMULATED_FAULT") == fault; }
int GpuCount() { return Count("SHOAL_EMULATED_GPUS", 1); }
bool HasAmpere() { return Setting("SHOAL_EMULATED_MODEL") != "t4"; }
size_t BytesOfGpu() { return static_cast<size_t>(Count("SHOAL_EMULATED_MIB", 8192)) << 20; }

void NoteLaunch(int gpu) {
  ++queued_kernels;
  if (!HasFault(kCrash)) launches_towards_crash = 0;
  if (MayCrash(gpu)) ++launches_towards_crash;
}

bool HasCrashed(int gpu) {
  return MayCrash(gpu) && launches_towards_crash >= Count("SHOAL_EMULATED_CRASH_AT", 1);
}

bool NextOrderIsReverse() {
  static uint32_t launches = 0;
  const std::string_view order = Setting("SHOAL_EMULATED_ORDER");
  if (order.empty()) return Philox({}, {launches++})[0] % 2 == 1;
  Require(order == "forward" || order == "reverse",
          "SHOAL_EMULATED_ORDER is neither forward nor reverse");
  return order == "reverse";
}

int& CurrentGpu() {
  thread_local int current = 0;
  return current;
}

// The analysis cannot follow a lock that is returned.
MutexLock Lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static auto& mutex = *new Mutex;
  return MutexLock(mutex);
}

void Die(std::string_view message) {
  std::fprintf(stderr, "CUDA emulator: %.*s\n", static_cast<int>(message.size()), message.data());
  std::abort();
}

}  // namespace shoal::emulator
