#ifndef WORKER_BACKEND_CONFORMANCE_SELF_CHECK_H_
#define WORKER_BACKEND_CONFORMANCE_SELF_CHECK_H_

#include "absl/status/status.h"
#include "common/config/model_config.h"
#include "common/tensors/precision.h"
#include "models/device.h"
#include "models/device_group.h"

namespace shoal::conformance {

// Runs the QuickCases of `input` on both devices. Fails, naming `gpu` and the operation, if they
// differ by more than the precision of `gpu` explains.
absl::Status SelfCheck(Device& cpu, Device& gpu, Precision precision, Modality input);

// Fails unless the group's FixedPointSum rounds and adds known numbers exactly, and notices on each
// device an element that it must leave out.
absl::Status CheckFixedPointSum(DeviceGroup& group);

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_SELF_CHECK_H_
