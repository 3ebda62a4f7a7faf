// What `shoal doctor` finds out about a machine's devices.
#ifndef WORKER_BACKEND_DIAGNOSTICS_H_
#define WORKER_BACKEND_DIAGNOSTICS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/backend/device_choice.h"
#include "worker/backend/plugin/cuda_plugin.h"

namespace shoal {

struct Inventory {
  std::string processor;
  LibraryVersions libraries;
  std::vector<Gpu> gpus;  // Every GPU by ordinal, usable or not.
};

// Takes no GPU. Loads the CUDA plug-in only if `with_gpus`.
Inventory TakeInventory(bool with_gpus);

struct CheckResult {
  std::string name;
  bool passed = false;
  std::string detail;  // How much was compared, or the first few things that differ.
};

// Checks the CPU, each chosen GPU in each precision that it has, and the GPUs' sums. Reports each
// check as it ends, and goes on after a failure. No other thread may be computing on the CPU.
void CheckDevices(const DeviceChoice& choice, bool thorough,
                  absl::FunctionRef<void(const CheckResult&)> report);

}  // namespace shoal

#endif  // WORKER_BACKEND_DIAGNOSTICS_H_
