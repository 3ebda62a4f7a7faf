// Streams as lazy as CUDA allows: an operation runs only once something waits for it, so a missing
// wait always reads stale data. Callers hold Lock().
#ifndef TESTS_CUDA_EMULATOR_STREAMS_H_
#define TESTS_CUDA_EMULATOR_STREAMS_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string_view>

namespace shoal::emulator {

// The moment at which a stream has finished its first `operations`.
struct Point {
  cudaStream_t stream = nullptr;
  uint64_t operations = 0;
};

cudaStream_t CreateStream(int gpu);
// A destroyed stream's queued work may still run.
void DestroyStream(cudaStream_t stream);
// Dies for a default stream or a destroyed one.
int GpuOf(cudaStream_t stream);

// `run` has the memory of the stream's GPU open. `name` must outlive it.
void Enqueue(cudaStream_t stream, std::string_view name, std::function<void()> run);
// `attempt` returns false while it is blocked, and is tried again at the next wait.
void EnqueueBlocking(cudaStream_t stream, std::string_view name, std::function<bool()> attempt);

// Returns the point after all that is queued now.
Point EndOf(cudaStream_t stream);
// Runs no more than is needed to get there. False if that is blocked.
bool Reach(Point point);
// Query is as Reach, but the first query for a point that has not been reached only says so.
bool Query(Point point);
// Runs all streams of a GPU to their end, or of all GPUs if `place` is kHost. Dies if blocked.
void FinishAll(int place);

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_STREAMS_H_
