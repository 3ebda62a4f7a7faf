#ifndef WORKER_BACKEND_CUDA_GPU_THREADS_H_
#define WORKER_BACKEND_CUDA_GPU_THREADS_H_

#include <atomic>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/mutex.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Gives each of several GPUs a thread that queues its passes. A single GPU gets none.
//
// All that concerns several GPUs or the host stays with the owner's thread, and runs while the
// GPUs' threads stand still. NCCL needs that: it deadlocks if another thread allocates, frees or
// loads a kernel between the launches of a collective's ranks.
class GpuThreads {
 public:
  // `streams` must outlive the threads.
  explicit GpuThreads(GpuStreams& streams);
  ~GpuThreads();

  // Implements DeviceGroup::ForEachDevice. A body may use its GPU's compute stream, and no other.
  // The caller watches for failures meanwhile, so that one on any GPU ends the waits of all.
  absl::Status Run(int count, absl::FunctionRef<void(int gpu)> body);

  // Within the body for `gpu`, has Run's caller call `action` once every other body has ended or
  // is waiting here too. The action may use all streams. Outside Run, it is simply called.
  void RunAlone(int gpu, absl::FunctionRef<void()> action);

 private:
  struct Slot {
    const absl::FunctionRef<void(int)>* body = nullptr;  // Null unless it is due or running.
    const absl::FunctionRef<void()>* action = nullptr;   // What the thread is waiting for.
  };

  // These two run on the thread of Run's caller. AwaitStandstill returns false now and then while
  // bodies still run. RunActions returns whether there were any.
  bool AwaitStandstill();
  bool RunActions();

  void Serve(int gpu);
  // Returns null once the threads are to end.
  const absl::FunctionRef<void(int)>* AwaitBody(int gpu);
  // Returns false at once outside Run, and otherwise true when the action has run.
  bool HandOver(int gpu, const absl::FunctionRef<void()>& action);
  void CatchExhaustion(absl::FunctionRef<void()> call);

  GpuStreams& streams_;
  std::atomic<bool> exhausted_ = false;

  Mutex mutex_;
  CondVar resumed_;  // Wakes the GPUs' threads.
  CondVar stopped_;  // Wakes Run's caller.
  std::vector<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  int running_ ABSL_GUARDED_BY(mutex_) = 0;  // The bodies that have neither ended nor wait.
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::vector<std::jthread> threads_;  // Declared last, so that they end first.
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_GPU_THREADS_H_
