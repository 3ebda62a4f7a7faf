#ifndef WORKER_BUILT_IN_WORKER_H_
#define WORKER_BUILT_IN_WORKER_H_

#include "absl/status/status.h"
#include "worker/backend/device_choice.h"
#include "worker/client/client.h"

namespace shoal::worker {

// Loads the job's model and data, and computes leases until the job ends. The client has ended,
// and the coordinator knows of any failure, when this returns.
absl::Status RunBuiltInWorker(Client& client, DeviceRequest request, int cpu_threads);

}  // namespace shoal::worker

#endif  // WORKER_BUILT_IN_WORKER_H_
