#ifndef WORKER_BACKEND_CUDA_GPU_STREAMS_H_
#define WORKER_BACKEND_CUDA_GPU_STREAMS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/tensors/flat_range.h"
#include "worker/backend/cuda/communicator.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// The two streams of each of a worker's GPUs, and NCCL between them. They wait for one another, so
// they fail together: the first failure of any ends the waits of all, and is final.
class GpuStreams {
 public:
  // `ordinals` differ. With one of them there is no NCCL, and the collectives do nothing.
  static absl::StatusOr<std::unique_ptr<GpuStreams>> Create(const std::vector<int>& ordinals,
                                                            absl::Duration timeout);
  // Makes a store's streams on the GPUs of `worker`: only compute streams, which are urgent, and no
  // NCCL. Any thread may call this.
  static absl::StatusOr<std::unique_ptr<GpuStreams>> CreateForStore(const GpuStreams& worker);

  int size() const { return static_cast<int>(ordinals_.size()); }
  Stream& compute(int gpu) { return *streams_[gpu]; }
  // The stream for copies and NCCL, which run beside the passes.
  Stream& transfer(int gpu) { return *streams_[size() + gpu]; }

  // Communicator's collectives. Sums of integers go on the compute streams, the others on transfer.
  void ReduceScatter(Communicator::Buffers<float> buffers, FlatRange range);
  void AllGather(Communicator::Buffers<float> buffers, FlatRange range);
  void SumIntoFirst(Communicator::Buffers<int64_t> buffers, int64_t count);
  void Reduce(Communicator::Buffers<int64_t> buffers, FlatRange range, int root);
  void Reduce(Communicator::Buffers<float> buffers, FlatRange range, int root);
  void Broadcast(const float* from, int root, Communicator::Buffers<float> buffers,
                 FlatRange range);

  // Holds back the first compute stream until all others have done what is queued now. A Wait that
  // follows then waits only once.
  void Join();

  // Does not wait. Gives the first failure to every stream, and returns it.
  absl::Status Check();
  // Waits for every stream, and then does as Check does.
  absl::Status Wait();
  // Drains all streams. Call before freeing memory that several of them use. If one does not stop,
  // all leak what they own, and so do the other streams of the worker and its stores at their
  // Drain.
  void Drain();

 private:
  GpuStreams(std::vector<int> ordinals, absl::Duration timeout)
      : ordinals_(std::move(ordinals)), timeout_(timeout) {}

  absl::Status AddStreamToEachGpu(Stream::Priority priority);
  void Collect(int first_stream, absl::FunctionRef<absl::Status(Communicator::Streams)> queue);
  absl::Status Watch();

  std::vector<int> ordinals_;
  absl::Duration timeout_;
  // A worker shares this with its stores, because freeing memory waits for all streams of a GPU.
  std::shared_ptr<std::atomic<bool>> stuck_ = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::unique_ptr<Stream>> streams_;  // The compute streams, then the transfer ones.
  std::vector<Event> ends_;                       // Join records one for each stream.
  std::unique_ptr<Communicator> communicator_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_GPU_STREAMS_H_
