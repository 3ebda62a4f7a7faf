#include "worker/backend/cuda/gpu_threads.h"

#include <chrono>
#include <new>

namespace shoal::cuda {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(100);

}  // namespace

GpuThreads::GpuThreads(GpuStreams& streams) : streams_(streams), slots_(streams.size()) {
  if (streams.size() == 1) return;
  for (int gpu = 0; gpu < streams.size(); ++gpu) threads_.emplace_back([this, gpu] { Serve(gpu); });
}

GpuThreads::~GpuThreads() {
  const MutexLock lock(mutex_);
  closing_ = true;
  resumed_.notify_all();
}

absl::Status GpuThreads::Run(int count, absl::FunctionRef<void(int)> body) {
  if (threads_.empty()) {
    if (count > 0) body(0);
    return absl::OkStatus();
  }
  {
    const MutexLock lock(mutex_);
    for (int gpu = 0; gpu < count; ++gpu) slots_[gpu].body = &body;
    running_ = count;
    resumed_.notify_all();
  }
  do {
    while (!AwaitStandstill()) {
      // A GPU's fault shows on its transfer stream too, which no body uses.
      for (int gpu = 0; gpu < streams_.size(); ++gpu) streams_.transfer(gpu).IsIdle();
      streams_.Check().IgnoreError();
    }
  } while (RunActions());
  if (exhausted_.exchange(false)) return absl::ResourceExhaustedError("out of memory");
  return absl::OkStatus();
}

bool GpuThreads::AwaitStandstill() {
  const MutexLock lock(mutex_);
  if (running_ > 0) stopped_.wait_for(mutex_, kWatchInterval);
  return running_ == 0;
}

bool GpuThreads::RunActions() {
  const MutexLock lock(mutex_);
  for (Slot& slot : slots_) {
    if (slot.action == nullptr) continue;
    CatchExhaustion(*slot.action);
    slot.action = nullptr;
    ++running_;
  }
  if (running_ > 0) resumed_.notify_all();
  return running_ > 0;
}

void GpuThreads::RunAlone(int gpu, absl::FunctionRef<void()> action) {
  if (!HandOver(gpu, action)) action();
}

bool GpuThreads::HandOver(int gpu, const absl::FunctionRef<void()>& action) {
  const MutexLock lock(mutex_);
  Slot& slot = slots_[gpu];
  if (slot.body == nullptr) return false;
  streams_.compute(gpu).set_watched_by_another_thread(false);
  slot.action = &action;
  if (--running_ == 0) stopped_.notify_one();
  while (slot.action != nullptr) resumed_.wait(mutex_);
  streams_.compute(gpu).set_watched_by_another_thread(true);
  return true;
}

void GpuThreads::Serve(int gpu) {
  while (const absl::FunctionRef<void(int)>* const body = AwaitBody(gpu)) {
    streams_.compute(gpu).set_watched_by_another_thread(true);
    CatchExhaustion([&] { (*body)(gpu); });
    streams_.compute(gpu).set_watched_by_another_thread(false);
    const MutexLock lock(mutex_);
    slots_[gpu].body = nullptr;
    if (--running_ == 0) stopped_.notify_one();
  }
}

const absl::FunctionRef<void(int)>* GpuThreads::AwaitBody(int gpu) {
  const MutexLock lock(mutex_);
  while (slots_[gpu].body == nullptr && !closing_) resumed_.wait(mutex_);
  return slots_[gpu].body;
}

void GpuThreads::CatchExhaustion(absl::FunctionRef<void()> call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    exhausted_ = true;
  }
}

}  // namespace shoal::cuda
