// As in column_sums.cuh, a thread keeps one octet of the channels, whose constants stay in its
// registers, and runs down a slice of the pixels. A warp then adds up a channel's slices.
#include "models/batch_norm_math.h"
#include "worker/backend/cuda/kernels/column_sums.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// A thread's part of the images.
struct ImagePart {
  __device__ ImagePart(ImageShape images, int lanes_in_row)
      : shape(images),
        lanes(lanes_in_row),
        channel((static_cast<int>(blockIdx.x) * lanes + Thread() % lanes) * kOctet),
        count(shape.channels - channel) {}

  __device__ Octet Own(const float* of_channels) const {
    return Load(of_channels + channel, count);
  }

  // Calls visit(first element) for each of its octets.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) const {
    const int64_t at_once = kThreads / lanes;
    for (int64_t pixel = blockIdx.y * at_once + Thread() / lanes;
         pixel < shape.pixels() && count > 0; pixel += gridDim.y * at_once) {
      visit(pixel * shape.channels + channel);
    }
  }

  // Stores the sums in the block's part of [slices, 2, channels]. The whole block must call it.
  __device__ void StoreSums(const Octet& first, const Octet& second, float* partials) const {
    float* const own = partials + int64_t{blockIdx.y} * 2 * shape.channels + channel;
    const Octet firsts = SumOverRows(first, lanes);
    if (Thread() < lanes) Store(firsts, own, count);
    const Octet seconds = SumOverRows(second, lanes);
    if (Thread() < lanes) Store(seconds, own + shape.channels, count);
  }

  ImageShape shape;
  int lanes;
  int channel;
  int count;  // How many channels there are from the thread's first on; may be none.
};

// One of the two sums of a channel that ImagePart::StoreSums left. The whole warp must call it.
__device__ float SumOfSlices(const float* partials, int slices, int channels, int channel,
                             int which) {
  float sum = 0;
  for (int64_t slice = Lane(); slice < slices; slice += kLanes) {
    sum += partials[(2 * slice + which) * channels + channel];
  }
  return WarpSum(sum);
}

__device__ float InverseDeviation(float variance) {
  return 1 / sqrtf(variance + BatchNorm::kEpsilon);
}

// What both passes compute from x, with the same bits.
struct Normalizer {
  __device__ Normalizer(const BatchNorm& norm, const ImagePart& part)
      : mean(part.Own(norm.statistics.mean)),
        scale(part.Own(norm.layer.weight)),
        bias(part.Own(norm.layer.bias)) {
    const Octet variance = part.Own(norm.statistics.variance);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) scale[i] *= InverseDeviation(variance[i]);
  }

  __device__ float Scaled(float x, int i) const { return fmaf(x - mean[i], scale[i], bias[i]); }

  Octet mean;
  Octet scale;
  Octet bias;
};

__device__ float Passed(float gradient, float value, Clamp clamp) {
  return value <= clamp.low || value >= clamp.high ? 0 : gradient;
}

template <typename T>
__global__ void DistanceSumKernel(ImageShape shape, int lanes, const T* x, float* guesses,
                                  float* partials) {
  const ImagePart part(shape, lanes);
  Octet guess = {};
  for (int i = 0; i < kGuessPixels; ++i) {
    Add(Load(x + GuessPixel(i, shape.pixels()) * shape.channels + part.channel, part.count), guess);
  }
  guess = Times(guess, Filled(1.0F / kGuessPixels));
  if (blockIdx.y == 0 && Thread() < lanes) Store(guess, guesses + part.channel, part.count);
  Octet sums = {};
  Octet squares = {};
  part.ForEach([&](int64_t at) {
    const Octet values = Load(x + at, part.count);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      const float distance = values[i] - guess[i];
      sums[i] += distance;
      squares[i] += distance * distance;
    }
  });
  part.StoreSums(sums, squares, partials);
}

__global__ void FinishStatisticsKernel(ImageShape shape, int slices, const float* partials,
                                       MeanAndVariance<float> statistics, float share,
                                       MeanAndVariance<float> sums) {
  const auto channel = static_cast<int>(WarpRow());
  if (channel >= shape.channels) return;
  const float sum = SumOfSlices(partials, slices, shape.channels, channel, 0);
  const float squares = SumOfSlices(partials, slices, shape.channels, channel, 1);
  if (Lane() == 0) FinishStatistics(channel, shape.pixels(), sum, squares, statistics, share, sums);
}

template <typename T>
__global__ void BatchNormForwardKernel(BatchNorm norm, int lanes, const T* residual, T* y) {
  const ImagePart part(norm.shape, lanes);
  const Normalizer normalizer(norm, part);
  part.ForEach([&](int64_t at) {
    Octet values = Load(norm.x.as<T>() + at, part.count);
    const Octet added = residual == nullptr ? Octet() : Load(residual + at, part.count);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      // Unlike fminf and fmaxf, this keeps a NaN.
      const float value = normalizer.Scaled(values[i], i) + added[i];
      values[i] = value < norm.clamp.low ? norm.clamp.low : value;
      values[i] = value > norm.clamp.high ? norm.clamp.high : values[i];
    }
    Store(values, y + at, part.count);
  });
}

template <typename T>
__global__ void NormGradientSumKernel(BatchNorm norm, int lanes, const T* y, T* gradient,
                                      float* partials) {
  const ImagePart part(norm.shape, lanes);
  const Normalizer normalizer(norm, part);
  Octet sums = {};
  Octet products = {};
  part.ForEach([&](int64_t at) {
    const Octet x = Load(norm.x.as<T>() + at, part.count);
    Octet passed = Load(gradient + at, part.count);
    const Octet clamped = y == nullptr ? Octet() : Load(y + at, part.count);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      passed[i] =
          Passed(passed[i], y == nullptr ? normalizer.Scaled(x[i], i) : clamped[i], norm.clamp);
      sums[i] += passed[i];
      products[i] += passed[i] * (x[i] - normalizer.mean[i]);
    }
    if (y != nullptr) Store(passed, gradient + at, part.count);
  });
  part.StoreSums(sums, products, partials);
}

// `terms` is [2, channels]: offsets, then slopes.
__global__ void FinishNormGradientKernel(BatchNorm norm, int slices, const float* partials,
                                         AffineGradient d_layer, float* terms) {
  const int channels = norm.shape.channels;
  const auto channel = static_cast<int>(WarpRow());
  if (channel >= channels) return;
  const float sum = SumOfSlices(partials, slices, channels, channel, 0);
  const float products = SumOfSlices(partials, slices, channels, channel, 1);
  if (Lane() != 0) return;
  const NormGradientTerms own = FinishNormGradient(
      norm, channel, InverseDeviation(norm.statistics.variance[channel]), sum, products, d_layer);
  terms[channel] = own.offset;
  terms[channels + channel] = own.slope;
}

// With `clamps`, `gradient` has yet to pass the clamp.
template <typename T>
__global__ void BatchNormBackwardKernel(BatchNorm norm, int lanes, bool clamps, const T* gradient,
                                        const float* terms, T* d_x) {
  const ImagePart part(norm.shape, lanes);
  const Normalizer normalizer(norm, part);
  const Octet offset = part.Own(terms);
  const Octet slope = part.Own(terms + norm.shape.channels);
  part.ForEach([&](int64_t at) {
    const Octet x = Load(norm.x.as<T>() + at, part.count);
    Octet values = Load(gradient + at, part.count);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      const float passed =
          clamps ? Passed(values[i], normalizer.Scaled(x[i], i), norm.clamp) : values[i];
      values[i] =
          (passed - offset[i] - (x[i] - normalizer.mean[i]) * slope[i]) * normalizer.scale[i];
    }
    Store(values, d_x + at, part.count);
  });
}

// Narrow layers have few blocks across, so they take many slices to fill a GPU.
ColumnSlicing SlicingOf(ImageShape shape) {
  return SliceColumns(shape.pixels(), shape.channels, /*max_slices=*/2048);
}

Grid GridOf(ColumnSlicing slicing, size_t shared_bytes = 0) {
  return {dim3(slicing.column_blocks, slicing.slices), shared_bytes};
}

}  // namespace

int64_t BatchNormScratch(ImageShape shape) {
  return int64_t{2} * (SlicingOf(shape).slices + 1) * shape.channels;
}

cudaError_t BatchStatistics(cudaStream_t stream, ImageShape shape, ConstValues x, float* scratch,
                            MeanAndVariance<float> statistics, float share,
                            MeanAndVariance<float> sums) {
  const ColumnSlicing slicing = SlicingOf(shape);
  const cudaError_t error = WithType(x, [&]<typename T>(const T* typed) {
    return Launch(DistanceSumKernel<T>, GridOf(slicing, sizeof(ThreadOctets)), stream, shape,
                  slicing.lanes, typed, statistics.mean, scratch);
  });
  if (error != cudaSuccess) return error;
  return Launch(FinishStatisticsKernel, WarpPerRow(shape.channels), stream, shape, slicing.slices,
                scratch, statistics, share, sums);
}

cudaError_t BatchNormForward(cudaStream_t stream, const BatchNorm& norm, ConstValues residual,
                             Values y) {
  const ColumnSlicing slicing = SlicingOf(norm.shape);
  return WithType(y, [&]<typename T>(T* typed) {
    return Launch(BatchNormForwardKernel<T>, GridOf(slicing), stream, norm, slicing.lanes,
                  residual.as<T>(), typed);
  });
}

cudaError_t BatchNormBackward(cudaStream_t stream, const BatchNorm& norm, ConstValues y,
                              Values gradient, Values d_x, float* scratch, AffineGradient d_layer) {
  const ColumnSlicing slicing = SlicingOf(norm.shape);
  float* const terms = scratch;
  float* const partials = scratch + int64_t{2} * norm.shape.channels;
  return WithType(gradient, [&]<typename T>(T* typed) {
    cudaError_t error = Launch(NormGradientSumKernel<T>, GridOf(slicing, sizeof(ThreadOctets)),
                               stream, norm, slicing.lanes, y.as<T>(), typed, partials);
    if (error != cudaSuccess) return error;
    error = Launch(FinishNormGradientKernel, WarpPerRow(norm.shape.channels), stream, norm,
                   slicing.slices, partials, d_layer, terms);
    if (error != cudaSuccess || !d_x) return error;
    return Launch(BatchNormBackwardKernel<T>, GridOf(slicing), stream, norm, slicing.lanes, !y,
                  typed, terms, d_x.as<T>());
  });
}

}  // namespace shoal::cuda::kernels
