#ifndef WORKER_BACKEND_CUDA_COMMUNICATOR_H_
#define WORKER_BACKEND_CUDA_COMMUNICATOR_H_

#include <nccl.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/base/mutex.h"
#include "common/tensors/flat_range.h"

namespace shoal::cuda {

// Keeps any collective from being queued while the result lives. A thread other than the one that
// drives NCCL must hold it to allocate or free. Those calls may wait for a whole GPU while they
// keep others out of the driver, and a collective that only some ranks have started would never
// end.
[[nodiscard]] MutexLock HoldBackCollectives();

// NCCL among the GPUs of this process, all driven by one thread.
class Communicator {
 public:
  // Streams and Buffers hold one entry for each GPU, in the order of the ordinals.
  using Streams = absl::Span<const cudaStream_t>;
  template <typename T>
  using Buffers = absl::Span<T* const>;

  // Calls SetNcclDefaults.
  static absl::StatusOr<std::unique_ptr<Communicator>> Create(const std::vector<int>& ordinals,
                                                              absl::Duration timeout);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // The collectives queue their work. These two are in place, and cut `range` into one equal part
  // for each GPU.

  // Leaves in each GPU's part the sum of that part over all GPUs.
  absl::Status ReduceScatter(Streams streams, Buffers<float> buffers, FlatRange range);
  // Copies each GPU's part to all others.
  absl::Status AllGather(Streams streams, Buffers<float> buffers, FlatRange range);

  // Leaves in `range` of the GPU `root` the sum of that range over all GPUs.
  absl::Status Reduce(Streams streams, Buffers<float> buffers, FlatRange range, int root);
  absl::Status Reduce(Streams streams, Buffers<int64_t> buffers, FlatRange range, int root);
  // Fills `range` of every GPU with the values at `from`, which lie on the GPU `root`.
  absl::Status Broadcast(Streams streams, const float* from, int root, Buffers<float> buffers,
                         FlatRange range);

  // Returns an error that NCCL met in queued work, which may then never end unless it is aborted.
  absl::Status AsyncError() const;
  // Only AsyncError may be called afterwards.
  void Abort() { Close(ncclCommAbort); }

 private:
  Communicator(std::vector<ncclComm_t> ranks, int first_ordinal, absl::Duration timeout)
      : ranks_(std::move(ranks)), first_ordinal_(first_ordinal), timeout_(timeout) {}

  absl::Status ForEachRank(std::string_view name,
                           absl::FunctionRef<ncclResult_t(int64_t rank)> call);
  void Close(ncclResult_t (*close)(ncclComm_t));

  std::vector<ncclComm_t> ranks_;  // Empty once closed.
  int first_ordinal_;
  absl::Duration timeout_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_COMMUNICATOR_H_
