// Times a GPU's operations one by one, for `shoal doctor --benchmark`.
#ifndef WORKER_BACKEND_BENCHMARK_KERNEL_BENCHMARK_H_
#define WORKER_BACKEND_BENCHMARK_KERNEL_BENCHMARK_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/tensors/precision.h"
#include "worker/backend/case_filter.h"

namespace shoal::benchmark {

struct Timing {
  std::string name;
  absl::Status status;  // If it is not OK, the figures mean nothing.
  double seconds = 0;   // The median of the rounds, for one call.
  double bytes = 0;     // The least that a call must read and write.
  double flops = 0;     // 0 unless the operation multiplies matrices.
};

struct Settings {
  int ordinal = 0;
  Precision precision = Precision::kFp32;
  CaseFilter filter;
  bool small = false;  // Replaces BERT-base with a model that suits the emulator.
  // After one call that is not timed, an operation gets so many rounds of so many calls.
  int rounds = 5;
  int calls = 10;
};

// The names of what TimeKernels would time.
std::vector<std::string> ListTimings(const Settings& settings);

// Times the operations of Device, and then those of a shard on the GPU. Reports each as it ends,
// and goes on after a failure. Starts no other process, so that a profiler sees all of it.
void TimeKernels(const Settings& settings, absl::FunctionRef<void(const Timing&)> report);

}  // namespace shoal::benchmark

#endif  // WORKER_BACKEND_BENCHMARK_KERNEL_BENCHMARK_H_
