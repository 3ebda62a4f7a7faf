#include "tests/cuda_emulator/grid.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "tests/cuda_emulator/fiber.h"
#include "tests/cuda_emulator/guarded_buffer.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/streams.h"

namespace shoal::emulator {
namespace {

// The limits of every GPU from compute capability 7.5 on.
constexpr dim3 kMaxGrid = {0x7FFFFFFF, 65535, 65535};
constexpr dim3 kMaxBlock = {1024, 1024, 64};
constexpr uint64_t kMaxThreads = 1024;
constexpr size_t kMaxSharedBytes = size_t{48} << 10;  // Unless a kernel opts in to more.

enum class State { kAtWarp, kAtBlock, kDone };

void RunKernels();

struct Thread {
  Fiber fiber{RunKernels};
  uint3 index = {};
  int lane = 0;
  State state = State::kDone;
  int line = 0;        // The source line at which the thread waits.
  uint64_t value = 0;  // The value that it passed there.
};
using Threads = std::span<const std::unique_ptr<Thread>>;

struct Launch {
  const std::function<void()>* body = nullptr;
  bool reverse = false;
  std::span<std::byte> shared;
  Thread* thread = nullptr;
  std::array<uint64_t, kWarpSize> warp_values = {};
  bool block_vote = false;
};
Launch launch;

void Stop(State state, uint64_t value, int line) {
  launch.thread->state = state;
  launch.thread->value = value;
  launch.thread->line = line;
  Fiber::Yield();
}

// Fibers never end, so they serve one block after another.
void RunKernels() {
  while (true) {
    (*launch.body)();
    Stop(State::kDone, 0, 0);
  }
}

uint64_t Volume(dim3 extent) { return uint64_t{extent.x} * extent.y * extent.z; }

bool Fits(dim3 extent, dim3 limit) {
  return Volume(extent) > 0 && extent.x <= limit.x && extent.y <= limit.y && extent.z <= limit.z;
}

uint3 IndexIn(dim3 extent, uint64_t i) {
  return {static_cast<unsigned>(i % extent.x), static_cast<unsigned>(i / extent.x % extent.y),
          static_cast<unsigned>(i / extent.x / extent.y)};
}

uint64_t InOrder(uint64_t i, uint64_t count) { return launch.reverse ? count - 1 - i : i; }

// The state that all of `threads` are in.
State CommonState(Threads threads, std::string_view complaint) {
  const Thread& first = *threads.front();
  for (const auto& thread : threads) {
    Require(thread->state == first.state && thread->line == first.line, complaint);
  }
  return first.state;
}

// Runs the warp until it has finished or waits for its block.
void RunWarp(Threads lanes) {
  while (true) {
    for (size_t i = 0; i < lanes.size(); ++i) {
      launch.thread = lanes[InOrder(i, lanes.size())].get();
      threadIdx = launch.thread->index;
      launch.thread->fiber.Resume();
    }
    if (CommonState(lanes, "lanes of a warp did not all reach the same barrier or shuffle") !=
        State::kAtWarp) {
      return;
    }
    Require(lanes.size() == kWarpSize, "a shuffle names lanes that the block does not have");
    for (int i = 0; i < kWarpSize; ++i) launch.warp_values[i] = lanes[i]->value;
  }
}

void RunBlock(Threads threads) {
  const size_t warps = (threads.size() + kWarpSize - 1) / kWarpSize;
  do {
    for (size_t i = 0; i < warps; ++i) {
      const size_t first = InOrder(i, warps) * kWarpSize;
      RunWarp(threads.subspan(first, std::min<size_t>(kWarpSize, threads.size() - first)));
    }
    launch.block_vote = std::ranges::any_of(threads, [](const auto& t) { return t->value != 0; });
  } while (CommonState(threads, "warps of a block did not all reach the same barrier") ==
           State::kAtBlock);
}

void RunGrid(const cudaLaunchConfig_t& config, const std::function<void()>& body) {
  static auto& pool = *new std::vector<std::unique_ptr<Thread>>;
  const size_t thread_count = Volume(config.blockDim);
  while (pool.size() < thread_count) pool.push_back(std::make_unique<Thread>());
  for (size_t i = 0; i < thread_count; ++i) {
    pool[i]->index = IndexIn(config.blockDim, i);
    pool[i]->lane = static_cast<int>(i % kWarpSize);
  }
  const GuardedBuffer shared(config.dynamicSmemBytes, /*alignment=*/32);
  launch = {.body = &body, .reverse = NextOrderIsReverse(), .shared = shared.bytes()};
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  const uint64_t blocks = Volume(gridDim);
  for (uint64_t i = 0; i < blocks; ++i) {
    blockIdx = IndexIn(gridDim, InOrder(i, blocks));
    Poison(launch.shared);
    RunBlock(Threads(pool).first(thread_count));
  }
  Require(shared.GuardsAreIntact(), "a kernel wrote out of bounds, beside its shared memory");
}

}  // namespace

cudaError_t LaunchGrid(const cudaLaunchConfig_t& config, std::span<const PointerArgument> pointers,
                       std::function<void()> thread) {
  const auto lock = Lock();
  Require(config.numAttrs == 0, "launch attributes are not emulated");
  if (GpuOf(config.stream) != CurrentGpu()) return cudaErrorInvalidResourceHandle;
  if (!Fits(config.gridDim, kMaxGrid) || !Fits(config.blockDim, kMaxBlock) ||
      Volume(config.blockDim) > kMaxThreads) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > kMaxSharedBytes) return cudaErrorInvalidValue;
  for (const auto& [address, alignment] : pointers) {
    if (address == nullptr) continue;
    RequireMemory(CurrentGpu(), address, 0, alignment, "a kernel's argument");
  }
  NoteLaunch(CurrentGpu());
  Enqueue(config.stream, "a kernel", [config, body = std::move(thread)] { RunGrid(config, body); });
  return cudaSuccess;
}

bool SyncBlock(bool vote, int line) {
  Stop(State::kAtBlock, vote ? 1 : 0, line);
  return launch.block_vote;
}

const std::array<uint64_t, kWarpSize>& SyncWarp(unsigned mask, uint64_t value, int line) {
  Require(mask == 0xFFFFFFFF, "masks of part of a warp are not emulated");
  Stop(State::kAtWarp, value, line);
  return launch.warp_values;
}

int LaneIndex() { return launch.thread->lane; }

void* BlockSharedMemory() {
  Require(!launch.shared.empty(), "a kernel uses shared memory but was launched with none");
  return launch.shared.data();
}

}  // namespace shoal::emulator
