#ifndef WORKER_BACKEND_CUDA_ROW_PACKER_H_
#define WORKER_BACKEND_CUDA_ROW_PACKER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/tensors/flat_range.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/kernels/packing.h"

namespace shoal::cuda {

// Keeps a lease's unused ranges, its gaps, off the links of the GPUs. What lies between a bucket's
// gaps is packed into one piece, so the number of copies and collectives does not grow with theirs.
// T is float or int64_t.
template <typename T>
class RowPacker {
 public:
  // A bucket's three pieces, any of which may be empty. `before` and `after` have no gaps and, like
  // Buckets::Whole, divide into equal parts. `packed` lies within Buckets::Content.
  struct Pieces {
    FlatRange before;
    FlatRange packed;
    FlatRange after;
  };
  using StreamOfGpu = Stream& (GpuStreams::*)(int gpu);

  // All work goes on the streams that `stream` picks. `streams` must outlive the packer.
  RowPacker(GpuStreams& streams, StreamOfGpu stream, const Buckets& buckets)
      : streams_(streams), stream_(stream), buckets_(buckets) {}

  // `gaps` rise, and must live as long as they are worked with. The work with the last ones must
  // have ended. Allocates only for the first gaps, or for far more than before; a failure to do so
  // is that of all streams.
  void Begin(absl::Span<const FlatRange> gaps);

  Pieces Cut(int bucket) const;
  int64_t CountUsed(FlatRange range) const;

  // Each GPU's buffer for a packed piece, with room for padding. Null until there have been gaps.
  absl::Span<T* const> buffers() const { return addresses_; }

  // In the methods below, `range` is a packed piece, and `values` points to its first element.

  // Queues a move from the GPU's `values` to its buffer, or the reverse. Some must be in use.
  void Pack(int gpu, FlatRange range, const T* values);
  void Unpack(int gpu, FlatRange range, float* values)
    requires std::same_as<T, float>;

  void PackOnHost(FlatRange range, const T* values, T* packed) const;
  // Spreads out packed values that lie at the end of the range. The gaps are left undefined.
  void UnpackOnHost(FlatRange range, T* values) const;

 private:
  Stream& StreamOf(int gpu) { return (streams_.*stream_)(gpu); }
  absl::Status Reserve(size_t gap_count);
  kernels::Gap* host_table() const { return reinterpret_cast<kernels::Gap*>(host_table_.get()); }
  absl::Span<const FlatRange> GapsIn(FlatRange range) const;
  int64_t UsedBefore(int64_t offset) const;
  kernels::UsedElements Describe(int gpu, FlatRange range) const;
  // Calls visit(first in the range, first when packed, count) for each run of used elements.
  template <typename Visit>
  void ForEachRun(FlatRange range, const Visit& visit) const;

  GpuStreams& streams_;
  StreamOfGpu stream_;
  Buckets buckets_;
  absl::Span<const FlatRange> gaps_;

  size_t table_capacity_ = 0;
  Owned<std::byte> host_table_;  // A kernels::Gap for each of gaps_, as in `tables_`.
  std::vector<DeviceMemory> tables_ = std::vector<DeviceMemory>(streams_.size());
  std::vector<DeviceMemory> memory_ = std::vector<DeviceMemory>(streams_.size());
  std::vector<T*> addresses_ = std::vector<T*>(streams_.size());
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_ROW_PACKER_H_
