// Counts what passes between the host and the emulated GPUs. If SHOAL_EMULATED_COUNTERS names a
// folder, a process that uses a GPU keeps its counters in PID.json there, up to date at every
// moment, as an object with the fields of Counters.
#ifndef TESTS_CUDA_EMULATOR_COUNTERS_H_
#define TESTS_CUDA_EMULATOR_COUNTERS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace shoal::emulator {

struct Counters {
  int64_t bytes_to_devices = 0;
  int64_t bytes_to_host = 0;
  // A wait is a run of one thread's queries and blocking calls, on any streams, of which some found
  // work unfinished. The run ends when that thread queues more work, or when any thread does after
  // a call of the run has found its work finished.
  int64_t waits = 0;
};

// Returns the totals since the process began. Takes Lock().
Counters ReadCounters();

// The callers of these four hold Lock().
void CountCopy(cudaMemcpyKind kind, size_t bytes);
void CountQueuedWork();
void CountUnfinishedWork();
void CountFinishedWork();

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_COUNTERS_H_
