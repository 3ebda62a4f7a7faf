#ifndef MODELS_DEVICE_GROUP_H_
#define MODELS_DEVICE_GROUP_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/tensors/flat_range.h"
#include "models/device.h"
#include "models/fixed_point_sum.h"
#include "models/flow.h"

namespace shoal {

class ShardHost;

// Weights that lie in a server's shared memory, which this process may only read.
struct BorrowedWeights {
  int64_t begin = 0;  // The place of `values` in the flat space.
  absl::Span<const float> values;
  // Differs whenever the server has put other physical pages behind the same address.
  uint64_t page_generation = 0;
  std::shared_ptr<const void> owner;  // Keeps `values` mapped.
};

// The devices that one worker drives, each with a copy of the weights and a gradient of its own,
// and the two host buffers through which these meet the network. On the CPU the host buffers are
// the device's, and nothing is copied. One thread uses a group and its devices at a time.
class DeviceGroup {
 public:
  virtual ~DeviceGroup() = default;

  virtual int size() const = 0;
  virtual Device& device(int index) = 0;

  // Calls body(0) to body(count - 1), each of which uses the device of that index and no other.
  // Devices may have a thread each, so the calls may overlap. Where they use their devices' flows,
  // the host's Flow is still called on the caller's thread, and only while no body is running.
  virtual absl::Status ForEachDevice(int count, absl::FunctionRef<void(int index)> body) {
    for (int index = 0; index < count; ++index) body(index);
    return absl::OkStatus();
  }

  // Makes a sum over these devices of the non-empty range `summed` of a flat space of `count`
  // elements. The sum must not outlive the group.
  virtual absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count,
                                                                           FlatRange summed) = 0;

  // Whether the devices read host_weights() itself, each operation has run when it returns, and a
  // single device writes host_gradient() itself.
  virtual bool ComputesInHostMemory() const { return false; }

  // Null unless the devices can hold a shard. The result lives as long as the group.
  virtual ShardHost* shard_host() { return nullptr; }

  // Offers zeroed, page-aligned memory for what is pushed: the values of a FixedPointSum if
  // `fixed_point`, or else host_gradient(). The memory holds the whole flat space and outlives the
  // group, which need not use it. Call before AllocateParameters, if at all.
  virtual void OfferPushMemory(std::byte* /*memory*/, bool /*fixed_point*/) {}

  // Returns the borrowed weights that overlap a range which has been awaited, in rising order.
  using FindBorrowed = std::function<std::vector<BorrowedWeights>(FlatRange range)>;
  // Returns whether the group accepts. It then takes what `find` returns in place of that part of
  // host_weights(), which it may overwrite. Whatever the host's Flow is told to release was
  // computed from weights that have been read by then. Call before AllocateParameters, if at all.
  virtual bool OfferBorrowedWeights(const FindBorrowed& /*find*/) { return false; }

  // Returns the lines for the log that have come up since the last call.
  virtual std::vector<std::string> TakeNotices() { return {}; }

  // Allocates a flat parameter space of `count` elements, in which gradients matter only within
  // `summed`. If that range is empty there are no gradients. Call once, before any method below.
  virtual absl::Status AllocateParameters(int64_t count, FlatRange summed) = 0;

  // The workspace that suits one micro-batch on one device, where the job does not set its size.
  virtual size_t PreferredWorkspaceBytes() const { return size_t{2} << 30; }

  // The dtype of the activations.
  virtual Dtype dtype() const { return Dtype::kFp32; }

  // The flat spaces in the memory of device `index`. The rounded weights are in dtype(), and null
  // if that is fp32.
  virtual const void* rounded_weights(int /*index*/) { return nullptr; }
  virtual const float* weights(int index) = 0;
  virtual float* gradient(int index) = 0;

  virtual absl::Span<float> host_weights() = 0;
  virtual absl::Span<const float> host_gradient() = 0;

  // A lease is Begin, the passes, BeginSum and FinishSum if the gradient is wanted, and Finish.

  // May precede Begin, to name rising ranges whose weights the lease does not read and whose
  // gradient is not wanted. They need not be copied either way, and must live until Finish.
  virtual void SetUnused(absl::Span<const FlatRange> /*unused*/) {}

  // `host` says when host_weights() may be read, of which only `changed` may differ from what the
  // leases before read. `host` is told how much of host_gradient() is final, and must live until
  // Finish.
  virtual void Begin(Flow& host, FlatRange changed) = 0;
  // The flow for the passes of device `index`, or null. Only the last pass may release.
  virtual Flow* flow(int index) = 0;

  // BeginSum and FinishSum together leave `factor` times the sum of the devices' gradients in the
  // summed range of host_gradient(). The rest of that buffer, and the devices' own gradients, are
  // undefined afterwards. BeginSum does what can overlap with the passes, and returns when they
  // have ended. `factor` is 1 unless dtype() is fp16.
  virtual absl::Status BeginSum(float /*factor*/) { return absl::OkStatus(); }
  virtual absl::Status FinishSum() = 0;

  // Waits for all devices, even after a failure. None uses host memory afterwards.
  virtual absl::Status Finish() {
    absl::Status status;
    for (int index = 0; index < size(); ++index) status.Update(device(index).Synchronize());
    return status;
  }
};

}  // namespace shoal

#endif  // MODELS_DEVICE_GROUP_H_
