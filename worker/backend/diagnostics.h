// What `shoal doctor` finds out about a machine's devices.
#ifndef WORKER_BACKEND_DIAGNOSTICS_H_
#define WORKER_BACKEND_DIAGNOSTICS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "worker/backend/case_filter.h"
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

// One comparison that passes or fails apart from all others.
struct DoctorCase {
  std::string check;  // What its neighbours share: "cuda:0 in bf16 against the CPU".
  std::string name;
  std::vector<int> gpus;  // The group that `run` gets, which is null if there are none.
  Precision precision = Precision::kFp32;
  std::function<absl::Status(DeviceGroup*)> run;
};

// Lists, without taking a GPU, the cases for the CPU, for each chosen GPU alone, and for all GPUs
// together. The filter sees "CHECK: NAME".
std::vector<DoctorCase> ListDoctorCases(const DeviceChoice& choice, bool thorough,
                                        const CaseFilter& filter);

// Runs cases, and keeps their GPUs open from one to the next. No other thread may be computing on
// the CPU.
class CaseRunner {
 public:
  // A device does nothing more after a failure, so the next case then gets a new one.
  absl::Status Run(const DoctorCase& doctor_case);

  // Says whether this process is fit for further cases after `failed`. It is not after a fault such
  // as an illegal address, which CUDA repeats until the process ends, nor after one of NCCL.
  bool Survived(const DoctorCase& failed);

 private:
  absl::Status Open(const DoctorCase& doctor_case);

  std::vector<int> gpus_;
  Precision precision_ = Precision::kFp32;
  std::unique_ptr<DeviceGroup> group_;  // Null, or open on gpus_ in precision_.
};

}  // namespace shoal

#endif  // WORKER_BACKEND_DIAGNOSTICS_H_
