#ifndef WORKER_BACKEND_PLUGIN_SHARD_HOST_H_
#define WORKER_BACKEND_PLUGIN_SHARD_HOST_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "common/protocol/payload.h"
#include "ps/shard/shard_store.h"

namespace shoal {

// A DeviceGroup's means to hold shards, and to compute a lease whose weights and gradient never
// leave its devices. Only the thread that uses the group may call it, but for MakeStore.
class ShardHost {
 public:
  virtual ~ShardHost() = default;

  // The most memory that such a store takes on any one device, with a version held for a checkpoint
  // and the sums of `open_steps` steps.
  virtual size_t StoreBytes(const ps::StoreSpec& spec, int open_steps) const = 0;
  // The least free memory of any of the devices.
  virtual absl::StatusOr<size_t> FreeBytes() = 0;
  // Makes DeviceGroup::PreferredWorkspaceBytes leave this much of each device to later stores.
  virtual void SetAside(size_t bytes) = 0;

  // A ps::StoreFactory, for any thread. The store is split among the devices, works beside the
  // group's passes, and must not outlive the group. If it is the primary copy of a job's only
  // shard, it shares devices with the worker.
  virtual std::unique_ptr<ps::ShardStore> MakeStore(const ps::StoreSpec& spec) = 0;

  // Makes the coming lease, from DeviceGroup::Begin to Finish, read `weights` and leave its
  // gradient on the devices. It then touches neither host buffer, and calls no method of the host's
  // Flow. `weights` are what one of these stores gave under Packing::on_devices. Finish lets go of
  // them, and so does a call with an empty payload, for a lease that never began.
  virtual void UseWeights(Payload weights) = 0;
  // Returns the gradient of such a lease once it has finished, for a push under
  // Packing::on_devices. It is that of the group's FixedPointSum, if there is one. No copy of the
  // payload may be left when the next lease begins.
  virtual Payload LendGradient() = 0;
};

}  // namespace shoal

#endif  // WORKER_BACKEND_PLUGIN_SHARD_HOST_H_
