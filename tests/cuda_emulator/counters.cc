#include "tests/cuda_emulator/counters.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/cuda_emulator/machine.h"

namespace shoal::emulator {
namespace {

Counters counters;
int64_t queued = 0;  // The operations of all threads so far.
thread_local bool waiting = false;
// The value of `queued` when the thread found work finished, unless it has waited since.
thread_local std::optional<int64_t> finished_at;

// The file is written at each change, because a worker ends without running any destructor.
// Counters only grow, so each text covers the one before.
void Save() {
  const char* folder = std::getenv("SHOAL_EMULATED_COUNTERS");
  if (folder == nullptr || *folder == '\0') return;
  const std::string path = absl::StrCat(folder, "/", getpid(), ".json");
  const std::string text =
      absl::StrFormat(R"({"bytes_to_devices": %d, "bytes_to_host": %d, "waits": %d})",
                      counters.bytes_to_devices, counters.bytes_to_host, counters.waits);
  static bool is_first = true;
  const int truncate = std::exchange(is_first, false) ? O_TRUNC : 0;
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | truncate, 0644);
  if (file < 0 || write(file, text.data(), text.size()) != std::ssize(text)) {
    Die(absl::StrCat("cannot write ", path, " (SHOAL_EMULATED_COUNTERS)"));
  }
  close(file);
}

}  // namespace

Counters ReadCounters() {
  const auto lock = Lock();
  return counters;
}

void CountCopy(cudaMemcpyKind kind, size_t bytes) {
  if (kind != cudaMemcpyHostToDevice && kind != cudaMemcpyDeviceToHost) return;
  int64_t& total =
      kind == cudaMemcpyHostToDevice ? counters.bytes_to_devices : counters.bytes_to_host;
  total += static_cast<int64_t>(bytes);
  Save();
}

void CountQueuedWork() {
  ++queued;
  waiting = false;
}

void CountFinishedWork() { finished_at = finished_at.value_or(queued); }

void CountUnfinishedWork() {
  if (std::exchange(finished_at, std::nullopt).value_or(queued) != queued) waiting = false;
  if (std::exchange(waiting, true)) return;
  ++counters.waits;
  Save();
}

}  // namespace shoal::emulator
