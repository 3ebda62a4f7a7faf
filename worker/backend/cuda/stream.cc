#include "worker/backend/cuda/stream.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

// A sleep lasts at least 0.1 ms, for which the GPU may stand idle. Only a long step can afford
// that.
constexpr absl::Duration kSpinTime = absl::Milliseconds(50);
constexpr absl::Duration kWatchInterval = absl::Milliseconds(100);
constexpr absl::Duration kWaitAfterFailure = absl::Seconds(1);
constexpr std::chrono::microseconds kPollInterval(50);

absl::Status Poll(absl::FunctionRef<cudaError_t()> query, absl::FunctionRef<absl::Status()> watch,
                  absl::Duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  absl::Duration watched;
  while (true) {
    // The clock is read before the query, so that a process stopped between the two is not taken
    // for late.
    const absl::Duration waited = absl::FromChrono(std::chrono::steady_clock::now() - start);
    const cudaError_t state = query();
    if (state != cudaErrorNotReady) return ToStatus(state, "work on the GPU");
    cudaGetLastError();
    if (waited - watched > kWatchInterval) {
      RETURN_IF_ERROR(watch());
      watched = waited;
    }
    if (waited > timeout) {
      return absl::DeadlineExceededError(
          absl::StrCat("the GPU did not finish within ", absl::FormatDuration(timeout)));
    }
    waited > kSpinTime ? std::this_thread::sleep_for(kPollInterval) : std::this_thread::yield();
  }
}

std::string Allocating(size_t bytes, std::string_view memory, int ordinal) {
  return absl::StrFormat("allocating %.1f MiB of %s for cuda:%d", bytes / 1048576.0, memory,
                         ordinal);
}

bool IsUsable(ConstValues values, Dtype dtype, size_t alignment) {
  return values.dtype() == dtype && reinterpret_cast<uintptr_t>(values.data()) % alignment == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(int ordinal, absl::Duration timeout,
                                                       Priority priority) {
  std::unique_ptr<Stream> stream(new Stream(ordinal, timeout));
  stream->Run([&] {
    cudaStream_t handle = nullptr;
    // Lower numbers go first, and 0 is the default.
    const int number = priority == Priority::kUrgent ? -1 : 0;
    RETURN_IF_ERROR(ToStatus(cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, number),
                             "cudaStreamCreate"));
    // Unlike the other destructors, this one does not wait.
    stream->handle_ = Owned<CUstream_st>(handle, cudaStreamDestroy);
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(stream->status());
  return stream;
}

absl::Status Stream::MakeCurrent() const { return CUDA_CALL(cudaSetDevice, ordinal_); }

void Stream::Record(const absl::Status& status) {
  if (status.ok()) return;
  const MutexLock lock(record_mutex_);
  if (failed_) return;
  // A failure that comes from another stream names its GPU already.
  failure_ =
      absl::StartsWith(status.message(), "cuda:")
          ? status
          : absl::Status(status.code(), absl::StrCat("cuda:", ordinal_, ": ", status.message()));
  failed_ = true;
}

void Stream::Run(absl::FunctionRef<absl::Status()> work) {
  if (!failed_) Record(MakeCurrent());
  if (!failed_) Record(work());
}

void Stream::Copy(std::string_view name, const void* from, size_t bytes, cudaMemcpyKind kind,
                  void* to) {
  Run([&] { return ToStatus(cudaMemcpyAsync(to, from, bytes, kind, handle()), name); });
}

absl::StatusOr<Event> Stream::MakeEvent() {
  cudaEvent_t event = nullptr;
  Run([&] {
    return ToStatus(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  });
  RETURN_IF_ERROR(status());
  // Destroying an event does not wait for the GPU.
  return Event(event, cudaEventDestroy);
}

void Stream::RecordEvent(const Event& event) {
  Run([&] { return CUDA_CALL(cudaEventRecord, event.get(), handle()); });
}

void Stream::QueueWait(const Event& event) {
  Run([&] { return CUDA_CALL(cudaStreamWaitEvent, handle(), event.get()); });
}

absl::Status Stream::Wait() {
  Run([&] {
    return Poll([&] { return cudaStreamQuery(handle()); }, [&] { return Watch(); }, timeout_);
  });
  return status();
}

absl::Status Stream::WaitFor(const Event& event) {
  Run([&] {
    return Poll([&] { return cudaEventQuery(event.get()); }, [&] { return Watch(); }, timeout_);
  });
  return status();
}

absl::Status Stream::Watch() {
  RETURN_IF_ERROR(watched_by_another_thread_ ? status() : watch_());
  return MakeCurrent();
}

bool Stream::IsIdle() {
  cudaError_t state = cudaSuccess;
  Run([&] {
    state = cudaStreamQuery(handle());
    if (state != cudaErrorNotReady) return ToStatus(state, "work on the GPU");
    cudaGetLastError();
    return absl::OkStatus();
  });
  return state != cudaErrorNotReady;
}

bool Stream::Drain() {
  if (Wait().ok()) return true;
  if (stuck_ || !MakeCurrent().ok()) return false;
  stuck_ = absl::IsDeadlineExceeded(Poll([&] { return cudaStreamQuery(handle()); }, absl::OkStatus,
                                         std::min(timeout_, kWaitAfterFailure)));
  return !stuck_;
}

void Stream::Abandon() {
  Record(absl::AbortedError("a stream was abandoned"));
  stuck_ = true;
}

absl::StatusOr<DeviceMemory> Stream::Allocate(size_t bytes) {
  RETURN_IF_ERROR(status());
  RETURN_IF_ERROR(MakeCurrent());
  void* memory = nullptr;
  RETURN_IF_ERROR(ToStatus(cudaMalloc(&memory, bytes), Allocating(bytes, "GPU memory", ordinal_)));
  return Own(static_cast<std::byte*>(memory), cudaFree);
}

absl::StatusOr<Owned<std::byte>> Stream::AllocatePinned(size_t bytes) {
  RETURN_IF_ERROR(status());
  RETURN_IF_ERROR(MakeCurrent());
  void* memory = nullptr;
  RETURN_IF_ERROR(ToStatus(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable),
                           Allocating(bytes, "pinned host memory", ordinal_)));
  return Own(static_cast<std::byte*>(memory), cudaFreeHost);
}

absl::StatusOr<Owned<std::byte>> Stream::Pin(std::byte* memory, size_t bytes) {
  return Register(memory, bytes, cudaHostRegisterPortable);
}

absl::StatusOr<Owned<std::byte>> Stream::PinReadOnly(const void* memory, size_t bytes) {
  return Register(const_cast<void*>(memory), bytes,
                  cudaHostRegisterPortable | cudaHostRegisterReadOnly);
}

absl::StatusOr<Owned<std::byte>> Stream::Register(void* memory, size_t bytes, unsigned flags) {
  RETURN_IF_ERROR(status());
  RETURN_IF_ERROR(MakeCurrent());
  RETURN_IF_ERROR(CUDA_CALL(cudaHostRegister, memory, bytes, flags));
  return Own(static_cast<std::byte*>(memory), cudaHostUnregister);
}

absl::StatusOr<size_t> Stream::FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  Run([&] { return CUDA_CALL(cudaMemGetInfo, &free, &total); });
  RETURN_IF_ERROR(status());
  return free;
}

absl::StatusOr<float*> Scratch::Reserve(size_t count) {
  if (count > capacity_) {
    const size_t wanted = std::max(count, capacity_ + capacity_ / 2);
    stream_.Retire(std::move(memory_));
    memory_ = nullptr;
    capacity_ = 0;
    ASSIGN_OR_RETURN(memory_, stream_.Allocate(wanted * sizeof(float)));
    capacity_ = wanted;
  }
  return reinterpret_cast<float*>(memory_.get());
}

absl::StatusOr<Values> Scratch::Reserve(size_t count, Dtype dtype) {
  ASSIGN_OR_RETURN(float* memory, Reserve((count * BytesOf(dtype) + 3) / sizeof(float)));
  return Values(memory, dtype);
}

absl::StatusOr<ConstValues> Scratch::Readable(int64_t count, ConstValues values, Dtype dtype,
                                              size_t alignment) {
  if (IsUsable(values, dtype, alignment)) return values;
  ASSIGN_OR_RETURN(const Values copy, Reserve(count, dtype));
  RETURN_IF_ERROR(ConvertIfApart(stream_, count, values, copy));
  return ConstValues(copy);
}

absl::StatusOr<Values> Scratch::Writable(int64_t count, Values values, Dtype dtype,
                                         size_t alignment) {
  if (IsUsable(values, dtype, alignment)) return values;
  return Reserve(count, dtype);
}

absl::Status ConvertIfApart(Stream& stream, int64_t count, ConstValues from, Values to) {
  if (from.data() == to.data()) return absl::OkStatus();
  return ToStatus(kernels::Convert(stream.handle(), count, from, to), "Convert");
}

}  // namespace shoal::cuda
