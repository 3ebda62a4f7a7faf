// Stand-ins for the CUDA runtime.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>

#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/streams.h"

namespace emulator = shoal::emulator;

struct CUevent_st {
  int gpu;
  emulator::Point point;  // No stream until it is recorded.
  bool timed = false;
};

namespace {

bool Exists(int gpu) { return gpu >= 0 && gpu < emulator::GpuCount(); }

cudaError_t AllocateIn(int place, size_t bytes, void** address) {
  const auto lock = emulator::Lock();
  *address = emulator::Allocate(place, bytes);
  return *address == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t FreeIn(bool pinned, void* address) {
  const auto lock = emulator::Lock();
  if (address == nullptr) return cudaSuccess;
  const int place = emulator::PlaceOf(address);
  emulator::Require((place == emulator::kHost) == pinned, "memory was freed by the wrong call");
  emulator::FinishAll(place);
  emulator::Free(address);
  return cudaSuccess;
}

cudaError_t StateOf(int gpu, emulator::Point point) {
  if (emulator::HasCrashed(gpu)) return cudaErrorIllegalAddress;
  return emulator::Query(point) ? cudaSuccess : cudaErrorNotReady;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    default:
      return "unrecognized error code";
  }
}

// Each call returns its own error, and none is kept.
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  if (emulator::HasFault(emulator::kNoDriver)) *version = 0;
  if (emulator::HasFault(emulator::kOldDriver)) *version = 12040;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver < CUDART_VERSION) return cudaErrorInsufficientDriver;
  if (emulator::GpuCount() == 0) return cudaErrorNoDevice;
  *count = emulator::GpuCount();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  if (!Exists(gpu)) return cudaErrorInvalidDevice;
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "Emulated GPU");
  const bool old = gpu == 0 && emulator::HasFault(emulator::kOldGpu);
  properties->major = old || !emulator::HasAmpere() ? 7 : 8;
  properties->minor = old || emulator::HasAmpere() ? 0 : 5;
  properties->totalGlobalMem = emulator::BytesOfGpu();
  properties->hostRegisterReadOnlySupported =
      emulator::HasFault(emulator::kNoReadOnlyPinning) ? 0 : 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (!Exists(gpu)) return cudaErrorInvalidDevice;
  emulator::CurrentGpu() = gpu;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return AllocateIn(emulator::CurrentGpu(), bytes, address);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  emulator::Require(flags == cudaHostAllocPortable, "only portable pinned memory is emulated");
  return AllocateIn(emulator::kHost, bytes, address);
}

cudaError_t cudaHostRegister(void* address, size_t bytes, unsigned flags) {
  const auto lock = emulator::Lock();
  const bool read_only = (flags & cudaHostRegisterReadOnly) != 0;
  emulator::Require((flags & ~cudaHostRegisterReadOnly) == cudaHostRegisterPortable,
                    "only portable pinned memory is emulated");
  if (emulator::HasFault(emulator::kNoPinning)) return cudaErrorInvalidValue;
  if (read_only && emulator::HasFault(emulator::kNoReadOnlyPinning)) return cudaErrorNotSupported;
  return emulator::Register(address, bytes, read_only) ? cudaSuccess
                                                       : cudaErrorHostMemoryAlreadyRegistered;
}

cudaError_t cudaHostUnregister(void* address) {
  const auto lock = emulator::Lock();
  emulator::Unregister(address);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto lock = emulator::Lock();
  *free = emulator::FreeBytes(emulator::CurrentGpu());
  *total = emulator::BytesOfGpu();
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) { return FreeIn(/*pinned=*/false, address); }
cudaError_t cudaFreeHost(void* address) { return FreeIn(/*pinned=*/true, address); }

// Hardware also takes host memory that is not pinned, but may then block.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = emulator::Lock();
  emulator::Require(kind != cudaMemcpyDefault && kind != cudaMemcpyHostToHost,
                    "this kind of copy is not emulated");
  const int gpu = emulator::GpuOf(stream);
  emulator::RequireMemory(kind == cudaMemcpyHostToDevice ? emulator::kHost : gpu, from, bytes, 1,
                          "a copy's source");
  emulator::RequireMemory(kind == cudaMemcpyDeviceToHost ? emulator::kHost : gpu, to, bytes, 1,
                          "a copy's destination");
  emulator::RequireWritable(to, "a copy's destination");
  emulator::Enqueue(stream, "a copy", [=] { std::memcpy(to, from, bytes); });
  emulator::CountCopy(kind, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  const auto lock = emulator::Lock();
  emulator::RequireMemory(emulator::GpuOf(stream), address, bytes, 1, "cudaMemsetAsync's buffer");
  emulator::Enqueue(stream, "cudaMemsetAsync", [=] { std::memset(address, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  const auto lock = emulator::Lock();
  emulator::Require(flags == cudaStreamNonBlocking, "only non-blocking streams are emulated");
  *stream = emulator::CreateStream(emulator::CurrentGpu());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = emulator::Lock();
  emulator::DestroyStream(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto lock = emulator::Lock();
  return StateOf(emulator::GpuOf(stream), emulator::EndOf(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = emulator::Lock();
  if (event->point.stream == nullptr) return cudaSuccess;
  emulator::EnqueueBlocking(stream, "cudaStreamWaitEvent",
                            [point = event->point] { return emulator::Reach(point); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  emulator::Require(flags == cudaEventDisableTiming || flags == cudaEventDefault,
                    "this kind of event is not emulated");
  *event = new CUevent_st{.gpu = emulator::CurrentGpu(), .timed = flags == cudaEventDefault};
  return cudaSuccess;
}

// The time is made up: each operation between the events counts as one microsecond.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto lock = emulator::Lock();
  for (const CUevent_st* event : {start, end}) {
    if (!event->timed || event->point.stream == nullptr) return cudaErrorInvalidResourceHandle;
  }
  emulator::Require(
      start->point.stream == end->point.stream && start->point.operations <= end->point.operations,
      "only the time from an event to a later one of its stream is emulated");
  *milliseconds = 1e-3F * static_cast<float>(end->point.operations - start->point.operations);
  return StateOf(end->gpu, end->point);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = emulator::Lock();
  if (event->gpu != emulator::GpuOf(stream)) return cudaErrorInvalidResourceHandle;
  event->point = emulator::EndOf(stream);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto lock = emulator::Lock();
  return event->point.stream == nullptr ? cudaSuccess : StateOf(event->gpu, event->point);
}
