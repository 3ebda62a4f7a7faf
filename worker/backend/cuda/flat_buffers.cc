#include "worker/backend/cuda/flat_buffers.h"

#include <cstring>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/buckets.h"

namespace shoal::cuda {

absl::StatusOr<FlatBuffers> FlatBuffers::Allocate(GpuStreams& streams, int64_t count,
                                                  Owned<std::byte> host) {
  FlatBuffers buffers;
  buffers.count_ = count;
  const size_t bytes = count * sizeof(float);
  const size_t padded_bytes = bytes + Buckets::Padding(streams.size()) * sizeof(float);
  for (int gpu = 0; gpu < streams.size(); ++gpu) {
    ASSIGN_OR_RETURN(buffers.memory_.emplace_back(), streams.compute(gpu).Allocate(padded_bytes));
    buffers.addresses_.push_back(reinterpret_cast<float*>(buffers.memory_.back().get()));
    streams.compute(gpu).Queue("clearing a buffer", [&](cudaStream_t stream) {
      return cudaMemsetAsync(buffers.addresses_.back(), 0, padded_bytes, stream);
    });
  }
  RETURN_IF_ERROR(streams.Wait());
  buffers.host_ = std::move(host);
  if (buffers.host_ == nullptr) {
    ASSIGN_OR_RETURN(buffers.host_, streams.compute(0).AllocatePinned(bytes));
    std::memset(buffers.host_.get(), 0, bytes);
  }
  return buffers;
}

}  // namespace shoal::cuda
