// The kernels of a shard's store. They give the bits of common/optimizer/host_kernels.h, apart from
// those of a NaN. Each takes a table of ranges, so one launch serves any number of chunks.
#ifndef WORKER_BACKEND_CUDA_KERNELS_STORE_KERNELS_H_
#define WORKER_BACKEND_CUDA_KERNELS_STORE_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "common/optimizer/update_plan.h"

namespace shoal::cuda::kernels {

// Norms are summed in fp32 within blocks of this many values, and the blocks in order as doubles.
inline constexpr int kValuesPerNormBlock = 512;

template <typename Entry>
struct Table {
  const Entry* entries;  // They lie on the GPU.
  int count;             // It is at least 1.
  int longest;           // No entry has more values.
};

// Values that are added to a sum, which is in fixed point if they are, and else in fp32.
struct Addends {
  enum class Format { kFp32, kBf16, kFixedPoint };

  const std::byte* values;
  Format format;
  float factor = 1;  // Floats are multiplied by this first.
};

struct AddedRange {
  int64_t addends_at;
  int64_t sums_at;
  int size;
  bool overwrites;
};

// What a store holds on one GPU. One of the two sums is null, and fixed point is read as the floats
// that FromFixedPoint makes of it.
struct StoreArrays {
  float* weights;
  float* first_moments;
  float* second_moments;
  const float* float_sums;
  const int64_t* fixed_point_sums;
};

// Some consecutive trained parameters of StoreArrays.
struct Segment {
  int64_t weights_at;
  int64_t trained_at;  // The place in the moments and the sums.
  int size;
};

struct SegmentUpdate {
  Segment segment;
  TensorUpdate update;  // Its `end` is not read.
};

constexpr int SizeOf(const AddedRange& range) { return range.size; }
constexpr int SizeOf(const Segment& segment) { return segment.size; }
constexpr int SizeOf(const SegmentUpdate& entry) { return entry.segment.size; }

// The ranges do not overlap in `sums`.
cudaError_t AddRanges(cudaStream_t stream, Table<AddedRange> ranges, Addends addends,
                      std::byte* sums);

// Updates the arrays in place.
cudaError_t UpdateSegments(cudaStream_t stream, Table<SegmentUpdate> segments, StoreArrays arrays);

// Writes the squared norm of each segment's sum. `scratch` holds NormScratch floats for each norm.
cudaError_t TakeNorms(cudaStream_t stream, Table<Segment> segments, StoreArrays arrays,
                      float* scratch, double* norms);
// Writes two norms for each segment, whose rule must be AdamW: those of MeasureUpdate.
cudaError_t TakeNorms(cudaStream_t stream, Table<SegmentUpdate> segments, StoreArrays arrays,
                      float* scratch, double* norms);
constexpr int NormScratch(int longest) { return (longest - 1) / kValuesPerNormBlock + 1; }

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_STORE_KERNELS_H_
