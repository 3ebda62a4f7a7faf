#include "tests/cuda_emulator/streams.h"

#include <deque>
#include <utility>

#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"

struct CUstream_st {
  struct Operation {
    std::string_view name;
    std::function<bool()> attempt;
  };

  int gpu = 0;
  std::deque<Operation> queue;
  uint64_t finished = 0;
  uint64_t last_queried = 0;
  bool running = false;
  bool destroyed = false;
};

namespace shoal::emulator {
namespace {

// Streams are never freed, so a Point stays good and a use after destruction is seen.
std::deque<CUstream_st>& Streams() {
  static auto& streams = *new std::deque<CUstream_st>;
  return streams;
}

bool RunNext(CUstream_st& stream) {
  const CUstream_st::Operation& operation = stream.queue.front();
  RunOn(stream.gpu);
  if (!operation.attempt()) return false;
  RunOn(stream.gpu);
  CheckGuards(operation.name);
  stream.queue.pop_front();
  ++stream.finished;
  return true;
}

}  // namespace

cudaStream_t CreateStream(int gpu) { return &Streams().emplace_back(CUstream_st{.gpu = gpu}); }

void DestroyStream(cudaStream_t stream) {
  GpuOf(stream);
  stream->destroyed = true;
}

int GpuOf(cudaStream_t stream) {
  Require(stream != nullptr, "the default stream is not emulated");
  Require(!stream->destroyed, "a stream was used after its destruction");
  return stream->gpu;
}

void Enqueue(cudaStream_t stream, std::string_view name, std::function<void()> run) {
  EnqueueBlocking(stream, name, [run = std::move(run)] {
    run();
    return true;
  });
}

void EnqueueBlocking(cudaStream_t stream, std::string_view name, std::function<bool()> attempt) {
  GpuOf(stream);
  CountQueuedWork();
  stream->queue.push_back({name, std::move(attempt)});
}

Point EndOf(cudaStream_t stream) { return {stream, stream->finished + stream->queue.size()}; }

bool Reach(Point point) {
  CUstream_st& stream = *point.stream;
  // A crash ends all work of its GPU.
  if (HasCrashed(stream.gpu) && !stream.running) {
    stream.finished += std::exchange(stream.queue, {}).size();
  }
  if (stream.finished >= point.operations) return true;
  // A running stream is waiting, through others, for itself.
  if (stream.running || HasFault(kHang)) return false;
  stream.running = true;
  while (stream.finished < point.operations && RunNext(stream)) {
  }
  stream.running = false;
  RunOn(kHost);
  return stream.finished >= point.operations;
}

bool Query(Point point) {
  if (point.stream->finished >= point.operations) return true;
  CountUnfinishedWork();
  const bool reached =
      std::exchange(point.stream->last_queried, point.operations) == point.operations &&
      Reach(point);
  if (reached) CountFinishedWork();
  return reached;
}

void FinishAll(int place) {
  for (CUstream_st& stream : Streams()) {
    if (place != kHost && stream.gpu != place) continue;
    if (!stream.queue.empty()) CountUnfinishedWork();
    Require(Reach(EndOf(&stream)), "a call that waits for the GPU would never return");
  }
  CountFinishedWork();
}

}  // namespace shoal::emulator
