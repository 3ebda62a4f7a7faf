// A block of threads takes one tile of one entry of a table. Neighbouring threads read neighbouring
// values, one each, since tensors and chunks begin at any alignment.
#include <array>
#include <type_traits>
#include <variant>

#include "common/tensors/fixed_point.h"
#include "worker/backend/cuda/kernels/flushed.cuh"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/store_kernels.h"

namespace shoal::cuda::kernels {
namespace store {
namespace {

// Value i of a norm's block goes to the partial sum i % kPartialSums, each of which has a thread.
constexpr int kPartialSums = 16;
constexpr int kTileSize = kThreads / kPartialSums * kValuesPerNormBlock;
// A thread loads this many values of each array before it uses any, which keeps memory busy.
constexpr int kBatch = 4;

template <typename Entry>
Grid BlockPerTile(Table<Entry> table) {
  return {dim3(table.count * DivideRoundingUp(table.longest, kTileSize))};
}

// The values [first, end) of the entry `index`. There are none if the entry is shorter than others.
struct Tile {
  int index;
  int first;
  int end;
};

template <typename Entry>
__device__ Tile TileOfBlock(Table<Entry> table) {
  const int tiles = (table.longest - 1) / kTileSize + 1;
  const int index = static_cast<int>(blockIdx.x) / tiles;
  const int first = static_cast<int>(blockIdx.x) % tiles * kTileSize;
  return {index, first, min(first + kTileSize, SizeOf(table.entries[index]))};
}

// Calls use(i, load(i)) for i = begin, begin + kStep and so on, in that order. `load` should not
// compute, or the thread would wait for each value before it asked for the next.
template <int kStep, typename Loader, typename User>
__device__ void ForEachInSteps(int begin, int end, const Loader& load, const User& use) {
  for (int first = begin; first < end; first += kBatch * kStep) {
    decltype(load(0)) loaded[kBatch] = {};
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * kStep < end) loaded[k] = load(first + k * kStep);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * kStep < end) use(first + k * kStep, loaded[k]);
    }
  }
}

// Calls store(i, load(i)) for this thread's values of the tile.
template <typename Loader, typename Storer>
__device__ void ForEachValue(Tile tile, const Loader& load, const Storer& store) {
  ForEachInSteps<kThreads>(tile.first + Thread(), tile.end, load, store);
}

// Sums keep subnormal numbers, as they do on the host.
__device__ float Plus(float a, float b) { return __fadd_rn(a, b); }
__device__ int64_t Plus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

__device__ float Decode(float value, float factor) { return __fmul_rn(value, factor); }
__device__ float Decode(uint16_t bf16, float factor) {
  return Decode(__uint_as_float(uint32_t{bf16} << 16), factor);
}
__device__ int64_t Decode(int64_t value, float /*factor*/) { return value; }

template <typename Addend, typename Sum>
__global__ void AddRangesKernel(Table<AddedRange> ranges, const Addend* addends, float factor,
                                Sum* sums) {
  const Tile tile = TileOfBlock(ranges);
  const AddedRange range = ranges.entries[tile.index];
  struct Terms {
    Addend addend;
    Sum sum;
  };
  ForEachValue(
      tile,
      [&](int i) {
        return Terms{addends[range.addends_at + i], range.overwrites ? 0 : sums[range.sums_at + i]};
      },
      [&](int i, Terms terms) {
        const Sum addend = Decode(terms.addend, factor);
        sums[range.sums_at + i] = range.overwrites ? addend : Plus(terms.sum, addend);
      });
}

template <typename Addend, typename Sum>
cudaError_t LaunchAdd(cudaStream_t stream, Table<AddedRange> ranges, Addends addends,
                      std::byte* sums) {
  return Launch(AddRangesKernel<Addend, Sum>, BlockPerTile(ranges), stream, ranges,
                reinterpret_cast<const Addend*>(addends.values), addends.factor,
                reinterpret_cast<Sum*>(sums));
}

// All that the store has of one parameter. The compiler drops the loads of what a rule ignores.
struct Element {
  float weight;
  float first_moment;
  float second_moment;
  float sum;
};

__device__ float LoadSum(StoreArrays arrays, int64_t at) {
  return arrays.float_sums != nullptr ? arrays.float_sums[at]
                                      : FromFixedPoint(arrays.fixed_point_sums[at]);
}

__device__ Element LoadElement(StoreArrays arrays, Segment segment, int i) {
  const int64_t at = segment.trained_at + i;
  return {arrays.weights[segment.weights_at + i], arrays.first_moments[at],
          arrays.second_moments[at], LoadSum(arrays, at)};
}

// The rules follow host_kernels.cc and host_update.cc, operation by operation.

// Moves the moments on by the gradient, and returns their quotient.
__device__ Flushed AdvanceMoments(const AdamwCoefficients& c, Element& x) {
  const Flushed g = Product(Flushed(x.sum), c.gradient_scale);
  const Flushed m = MultiplyAdd(Minus(g, x.first_moment), c.one_minus_beta1, x.first_moment);
  const Flushed v =
      MultiplyAdd(Product(g, c.one_minus_beta2), g, Product(Flushed(x.second_moment), c.beta2));
  x.first_moment = m.value();
  x.second_moment = v.value();
  return Quotient(m, MultiplyAdd(Root(v), c.root_factor, c.eps));
}

__device__ void Apply(const AdamwCoefficients& c, Element& x) {
  const Flushed quotient = AdvanceMoments(c, x);
  x.weight = MultiplyAdd(-c.step_size, quotient, Product(Flushed(x.weight), c.decay)).value();
}

__device__ void Apply(const SgdCoefficients& c, Element& x) {
  const Flushed g =
      MultiplyAdd(x.weight, c.weight_decay, Product(Flushed(x.sum), c.gradient_scale));
  const Flushed buffer = MultiplyAdd(x.first_moment, c.momentum, g);
  const Flushed direction = c.nesterov ? MultiplyAdd(buffer, c.momentum, g) : buffer;
  x.weight = MultiplyAdd(-c.lr, direction, x.weight).value();
  x.first_moment = buffer.value();
}

// The host runs this rule without flushing.
__device__ void Apply(const StatisticCoefficients& c, Element& x) {
  x.weight = __fadd_rn(__fmul_rn(c.kept, x.weight), __fmul_rn(c.taken, x.sum));
}

__device__ void Apply(NoUpdate /*rule*/, Element& /*x*/) {}

// As std::clamp, and unlike fminf and fmaxf, this keeps a NaN and the sign of a zero.
__device__ float Clamp(float weight, std::array<float, 2> bounds) {
  if (weight < bounds[0]) return bounds[0];
  return bounds[1] < weight ? bounds[1] : weight;
}

// Does nothing unless the entry's rule is a `Rule`, which writes its first `kMoments` moments.
template <typename Rule, int kMoments>
__device__ void UpdateTile(const SegmentUpdate& entry, Tile tile, StoreArrays arrays) {
  const Rule* found = std::get_if<Rule>(&entry.update.rule);
  if (found == nullptr) return;
  const Rule rule = *found;
  const Segment segment = entry.segment;
  const auto bounds = entry.update.clamp.value_or(std::array<float, 2>{-INFINITY, INFINITY});
  ForEachValue(
      tile, [&](int i) { return LoadElement(arrays, segment, i); },
      [&](int i, Element x) {
        Apply(rule, x);
        arrays.weights[segment.weights_at + i] = Clamp(x.weight, bounds);
        if constexpr (kMoments > 0) arrays.first_moments[segment.trained_at + i] = x.first_moment;
        if constexpr (kMoments > 1) arrays.second_moments[segment.trained_at + i] = x.second_moment;
      });
}

__global__ void UpdateSegmentsKernel(Table<SegmentUpdate> segments, StoreArrays arrays) {
  static_assert(std::variant_size_v<decltype(TensorUpdate::rule)> == 4, "a rule is missing here");
  const Tile tile = TileOfBlock(segments);
  const SegmentUpdate& entry = segments.entries[tile.index];
  UpdateTile<AdamwCoefficients, 2>(entry, tile, arrays);
  UpdateTile<SgdCoefficients, 1>(entry, tile, arrays);
  UpdateTile<StatisticCoefficients, 0>(entry, tile, arrays);
  UpdateTile<NoUpdate, 0>(entry, tile, arrays);
}

__device__ float LoadForNorms(const Segment& segment, StoreArrays arrays, int i) {
  return LoadSum(arrays, segment.trained_at + i);
}
__device__ Element LoadForNorms(const SegmentUpdate& entry, StoreArrays arrays, int i) {
  return LoadElement(arrays, entry.segment, i);
}

// Returns one parameter's value in each of the vectors whose norms an entry has.
__device__ std::array<Flushed, 1> NormedValues(const Segment& /*segment*/, float sum) {
  return {sum};
}
__device__ std::array<Flushed, 2> NormedValues(const SegmentUpdate& entry, Element x) {
  const AdamwCoefficients& c = *std::get_if<AdamwCoefficients>(&entry.update.rule);
  const Flushed quotient = AdvanceMoments(c, x);
  return {x.weight, MultiplyAdd(c.step_size, quotient, Product(Flushed(x.weight), c.weight_decay))};
}

template <typename Entry>
constexpr int kNormsOf = std::is_same_v<Entry, SegmentUpdate> ? 2 : 1;

// Adds the partial sums of each half of a warp, in the order of Total in host_kernels.cc.
__device__ float Total(float sum) {
  sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, 4));
  sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, 8));
  sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, 3));
  return __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, 1));
}

// Half a warp takes one block of a norm. `totals` is [block, entry, norm].
template <typename Entry>
__global__ void NormBlocksKernel(Table<Entry> table, StoreArrays arrays, float* totals) {
  constexpr int kNorms = kNormsOf<Entry>;
  const Tile tile = TileOfBlock(table);
  if (tile.first + Warp() * (kLanes / kPartialSums) * kValuesPerNormBlock >= tile.end) return;
  const Entry& entry = table.entries[tile.index];
  const int first = tile.first + Thread() / kPartialSums * kValuesPerNormBlock;
  const int end = min(first + kValuesPerNormBlock, tile.end);
  float sums[kNorms] = {};
  ForEachInSteps<kPartialSums>(
      first + Thread() % kPartialSums, end, [&](int i) { return LoadForNorms(entry, arrays, i); },
      [&](int /*i*/, auto loaded) {
        const auto values = NormedValues(entry, loaded);
#pragma unroll
        for (int n = 0; n < kNorms; ++n) {
          sums[n] = MultiplyAdd(values[n], values[n], sums[n]).value();
        }
      });
  const int64_t at = (int64_t{first / kValuesPerNormBlock} * table.count + tile.index) * kNorms;
#pragma unroll
  for (int n = 0; n < kNorms; ++n) {
    const float total = Total(sums[n]);
    if (first < end && Thread() % kPartialSums == 0) totals[at + n] = total;
  }
}

// A thread adds the blocks of one norm, in order.
template <typename Entry>
__global__ void AddNormBlocksKernel(Table<Entry> table, const float* totals, double* norms) {
  const int64_t count = int64_t{table.count} * kNormsOf<Entry>;
  for (int64_t i = FirstElement(); i < count; i += ElementStride()) {
    const int blocks = NormScratch(SizeOf(table.entries[i / kNormsOf<Entry>]));
    double norm = 0;
#pragma unroll 16
    for (int block = 0; block < blocks; ++block) norm += totals[block * count + i];
    norms[i] = norm;
  }
}

template <typename Entry>
cudaError_t LaunchNorms(cudaStream_t stream, Table<Entry> table, StoreArrays arrays, float* scratch,
                        double* norms) {
  const cudaError_t error =
      Launch(NormBlocksKernel<Entry>, BlockPerTile(table), stream, table, arrays, scratch);
  if (error != cudaSuccess) return error;
  return Launch(AddNormBlocksKernel<Entry>, ThreadPerElement(table.count * kNormsOf<Entry>), stream,
                table, scratch, norms);
}

}  // namespace
}  // namespace store

cudaError_t AddRanges(cudaStream_t stream, Table<AddedRange> ranges, Addends addends,
                      std::byte* sums) {
  switch (addends.format) {
    case Addends::Format::kBf16:
      return store::LaunchAdd<uint16_t, float>(stream, ranges, addends, sums);
    case Addends::Format::kFixedPoint:
      return store::LaunchAdd<int64_t, int64_t>(stream, ranges, addends, sums);
    case Addends::Format::kFp32:
      break;
  }
  return store::LaunchAdd<float, float>(stream, ranges, addends, sums);
}

cudaError_t UpdateSegments(cudaStream_t stream, Table<SegmentUpdate> segments, StoreArrays arrays) {
  return Launch(store::UpdateSegmentsKernel, store::BlockPerTile(segments), stream, segments,
                arrays);
}

cudaError_t TakeNorms(cudaStream_t stream, Table<Segment> segments, StoreArrays arrays,
                      float* scratch, double* norms) {
  return store::LaunchNorms(stream, segments, arrays, scratch, norms);
}

cudaError_t TakeNorms(cudaStream_t stream, Table<SegmentUpdate> segments, StoreArrays arrays,
                      float* scratch, double* norms) {
  return store::LaunchNorms(stream, segments, arrays, scratch, norms);
}

}  // namespace shoal::cuda::kernels
