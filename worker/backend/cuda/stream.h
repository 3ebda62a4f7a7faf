#ifndef WORKER_BACKEND_CUDA_STREAM_H_
#define WORKER_BACKEND_CUDA_STREAM_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/mutex.h"
#include "models/device.h"
#include "worker/backend/cuda/errors.h"

namespace shoal::cuda {

// Something that a stream's work may use. Must not outlive the stream; see Stream::Own.
template <typename T>
using Owned = std::unique_ptr<T, std::function<void(T*)>>;

using Event = Owned<CUevent_st>;

// One CUDA stream on one GPU, and the first failure of the work on it. It waits by polling, because
// CUDA's own waits have no deadline. One thread uses it at a time, but any may call status and
// Record meanwhile.
class Stream {
 public:
  // The GPU starts an urgent stream's blocks before those of others.
  enum class Priority { kNormal, kUrgent };

  // Leaves the GPU current. Each wait gives up after `timeout`.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(int ordinal, absl::Duration timeout,
                                                        Priority priority = Priority::kNormal);

  int ordinal() const { return ordinal_; }
  cudaStream_t handle() const { return handle_.get(); }

  // The first failure, which names the GPU.
  absl::Status status() const { return failed_ ? failure_ : absl::OkStatus(); }
  // Keeps `status` if it is the first failure.
  void Record(const absl::Status& status);

  // Unless there has been a failure, makes the GPU current, calls `work` and records its result.
  void Run(absl::FunctionRef<absl::Status()> work);
  // Runs function(handle(), arguments...), which returns a cudaError_t. `name` is for a failure.
  template <typename Function, typename... Arguments>
  void Queue(std::string_view name, Function function, Arguments... arguments) {
    Run([&] { return ToStatus(function(handle(), arguments...), name); });
  }
  // Queues a copy. Host memory must be pinned.
  void Copy(std::string_view name, const void* from, size_t bytes, cudaMemcpyKind kind, void* to);

  absl::StatusOr<Event> MakeEvent();
  // Sets one of this stream's events to the end of the work queued so far.
  void RecordEvent(const Event& event);
  // Holds back the work queued from now on until `event`, as last recorded, has passed.
  void QueueWait(const Event& event);

  // The host waits for all work queued so far, or for an event of this stream. Returns status().
  absl::Status Wait();
  absl::Status WaitFor(const Event& event);
  // Says without waiting whether all work has ended. Records a fault that the GPU has met.
  bool IsIdle();
  // A long wait calls `watch` now and then, and fails if that does: the work may be stuck behind
  // something that failed elsewhere.
  void set_watch(std::function<absl::Status()> watch) { watch_ = std::move(watch); }
  // While this is set, waits do not call `watch`. They still end once a failure is recorded.
  void set_watched_by_another_thread(bool watched) { watched_by_another_thread_ = watched; }

  // Waits, only briefly after a failure, and says whether the stream has stopped.
  bool Drain();
  // From now on the stream counts as one that never stops.
  void Abandon();

  // Allocates GPU memory. A failure to allocate is not recorded.
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes);
  // Allocates host memory that every GPU can copy to and from while the host goes on.
  absl::StatusOr<Owned<std::byte>> AllocatePinned(size_t bytes);
  // Pins the caller's memory, for the life of the result.
  absl::StatusOr<Owned<std::byte>> Pin(std::byte* memory, size_t bytes);
  // Pins memory that the process may only read, so that GPUs can copy from it.
  absl::StatusOr<Owned<std::byte>> PinReadOnly(const void* memory, size_t bytes);
  absl::StatusOr<size_t> FreeBytes();

  // Freeing waits for the GPU, so memory that is given up within a pass is kept until FreeRetired.
  void Retire(DeviceMemory memory) { retired_.push_back(std::move(memory)); }
  void FreeRetired() { retired_.clear(); }

  // Takes over `object`, to be destroyed once the stream has drained. If it never does, the object
  // is leaked: NVIDIA's destructors wait for the GPU and would hang with it.
  template <typename T, typename Destroy>
  Owned<T> Own(T* object, Destroy destroy) {
    return Owned<T>(object, [this, destroy](T* owned) {
      if (Drain()) destroy(owned);
    });
  }

 private:
  Stream(int ordinal, absl::Duration timeout) : ordinal_(ordinal), timeout_(timeout) {}

  absl::Status MakeCurrent() const;
  absl::Status Watch();
  absl::StatusOr<Owned<std::byte>> Register(void* memory, size_t bytes, unsigned flags);

  int ordinal_;
  absl::Duration timeout_;
  Mutex record_mutex_;
  absl::Status failure_;  // Written once, under record_mutex_ and before failed_ is set.
  std::atomic<bool> failed_ = false;
  bool stuck_ = false;
  bool watched_by_another_thread_ = false;
  std::function<absl::Status()> watch_ = absl::OkStatus;
  Owned<CUstream_st> handle_;
  std::vector<DeviceMemory> retired_;  // Declared last: freeing it uses the rest.
};

// Device memory for the span of one operation. It only grows, so a steady step allocates nothing.
class Scratch {
 public:
  explicit Scratch(Stream& stream) : stream_(stream) {}

  // Returns memory for `count` numbers. Work queued after the next call may not use it.
  absl::StatusOr<float*> Reserve(size_t count);
  absl::StatusOr<Values> Reserve(size_t count, Dtype dtype);

  // Readable and Writable return `values` if it has the dtype and alignment that a library needs.
  // Otherwise they reserve memory, into which Readable queues a converted copy.
  absl::StatusOr<ConstValues> Readable(int64_t count, ConstValues values, Dtype dtype,
                                       size_t alignment = 1);
  absl::StatusOr<Values> Writable(int64_t count, Values values, Dtype dtype, size_t alignment = 1);

 private:
  Stream& stream_;
  DeviceMemory memory_;
  size_t capacity_ = 0;
};

// Queues a conversion, unless `from` is `to`. Call from within Stream::Run.
absl::Status ConvertIfApart(Stream& stream, int64_t count, ConstValues from, Values to);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_STREAM_H_
