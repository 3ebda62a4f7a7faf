// A warp takes a row. If the row is narrow enough its lanes hold it in registers, so that each
// element is read once; a wider one is read again for each pass.
#include <algorithm>

#include "worker/backend/cuda/kernels/column_sums.cuh"
#include "worker/backend/cuda/kernels/dropout.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

constexpr int kHeldOctets = 4;  // How many octets each lane holds.
constexpr int kWarpColumns = kLanes * kOctet;
constexpr int kMaxHeldColumns = kHeldOctets * kWarpColumns;

// The backward pass sums three gradients down the columns: the weight's, the bias's, and that of
// the bias that went into the input.
constexpr int kSummedVectors = 3;

// A thread's share of the first two sums.
struct HeldSums {
  Octet d_weight[kHeldOctets] = {};
  Octet d_bias[kHeldOctets] = {};
};

// The third sum is kept in shared memory, because in registers it would leave room for only two
// blocks on a multiprocessor.
struct NormBackwardMemory {
  ThreadOctets for_sum_over_rows;
  ThreadOctets d_input_bias[kHeldOctets];
};

__device__ inline float& OwnInputBiasSum(int slot, int i) {
  return SharedMemory<NormBackwardMemory>().d_input_bias[slot][i][Thread()];
}

// How many rows a block of the backward pass takes. Few rows make enough blocks to fill a GPU, and
// many make few partial sums to write and read again.
int RowsPerSlice(int rows) {
  constexpr int kWantedSlices = 256;
  return kWarps * std::clamp(rows / (kWantedSlices * kWarps), 2, 8);
}

// Calls visit(slot, column) for this lane's octets. If the row is held, `slot` is a constant once
// the loop is unrolled, as an index of registers must be; otherwise it is 0.
template <bool kHeld, typename Visit>
__device__ void ForEachOwnOctet(int columns, const Visit& visit) {
  if constexpr (kHeld) {
#pragma unroll
    for (int slot = 0; slot < kHeldOctets; ++slot) {
      const int column = slot * kWarpColumns + Lane() * kOctet;
      if (column < columns) visit(slot, column);
    }
  } else {
    for (int column = Lane() * kOctet; column < columns; column += kWarpColumns) visit(0, column);
  }
}

template <typename T>
struct NormInputs {
  const T* x;
  const T* residual;
  Affine layer;
  float epsilon;
};

template <typename T, bool kHeld>
__global__ void LayerNormForwardKernel(TokenMatrix matrix, Dropout dropout, NormInputs<T> in,
                                       T* normalized, float* inverse_deviations, T* y) {
  const int64_t row = WarpRow();
  if (row >= matrix.rows) return;
  const int columns = matrix.columns;
  const int64_t start = row * columns;

  Packed<T> x[kHeldOctets];
  Packed<T> residual[kHeldOctets] = {};
  Octet sums[kHeldOctets];
  const auto fetch = [&](int slot, int column) {
    x[slot] = Fetch(in.x + start + column, columns - column);
    if (in.residual == nullptr) return;
    residual[slot] = Fetch(in.residual + start + column, columns - column);
  };
  const auto combine = [&](int slot, int column) {
    sums[slot] = Times(Widen(x[slot]), DropoutFactors(dropout, matrix, row, column));
    Add(Widen(residual[slot]), sums[slot]);
  };
  if constexpr (kHeld) {
    ForEachOwnOctet<kHeld>(columns, fetch);
    ForEachOwnOctet<kHeld>(columns, combine);
  }
  const auto for_each_sum = [&](const auto& visit) {
    ForEachOwnOctet<kHeld>(columns, [&](int slot, int column) {
      if constexpr (!kHeld) {
        fetch(slot, column);
        combine(slot, column);
      }
      visit(sums[slot], column);
    });
  };

  float total = 0;
  for_each_sum([&](const Octet& octet, int /*column*/) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) total += octet[i];
  });
  const float mean = WarpSum(total) / columns;

  // A pass of its own: the mean of squares less the squared mean would cancel.
  float squares = 0;
  for_each_sum([&](const Octet& octet, int column) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if (column + i < columns) squares += (octet[i] - mean) * (octet[i] - mean);
    }
  });
  const float inverse_deviation = 1 / sqrtf(WarpSum(squares) / columns + in.epsilon);
  if (Lane() == 0) inverse_deviations[row] = inverse_deviation;

  for_each_sum([&](Octet octet, int column) {
    const int count = columns - column;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) octet[i] = (octet[i] - mean) * inverse_deviation;
    Store(octet, normalized + start + column, count);
    octet = Times(octet, Load(in.layer.weight + column, count));
    Add(Load(in.layer.bias + column, count), octet);
    Store(octet, y + start + column, count);
  });
}

template <typename T>
struct NormGradients {
  const float* weight;
  const T* normalized;
  const float* inverse_deviations;
  T* gradient;
  T* d_x;
};

// If the row is held, also adds its share to the three sums.
template <typename T, bool kHeld>
__device__ void RowBackward(const TokenMatrix& matrix, const Dropout& dropout,
                            const NormGradients<T>& at, int64_t row, HeldSums& sums) {
  const int columns = matrix.columns;
  const int64_t start = row * columns;
  Packed<T> d_y[kHeldOctets];
  Packed<T> normalized[kHeldOctets];
  const auto fetch = [&](int slot, int column) {
    d_y[slot] = Fetch(at.gradient + start + column, columns - column);
    normalized[slot] = Fetch(at.normalized + start + column, columns - column);
  };
  const auto d_normalized = [&](int slot, int column) {
    if constexpr (!kHeld) fetch(slot, column);
    return Times(Widen(d_y[slot]), Load(at.weight + column, columns - column));
  };
  if constexpr (kHeld) ForEachOwnOctet<kHeld>(columns, fetch);
  const float inverse_deviation = at.inverse_deviations[row];

  float sum = 0;
  float dot = 0;
  ForEachOwnOctet<kHeld>(columns, [&](int slot, int column) {
    const Octet slopes = d_normalized(slot, column);
    const Octet values = Widen(normalized[slot]);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      sum += slopes[i];
      dot += slopes[i] * values[i];
    }
    if constexpr (kHeld) {
      Add(Times(Widen(d_y[slot]), values), sums.d_weight[slot]);
      Add(Widen(d_y[slot]), sums.d_bias[slot]);
    }
  });
  const float mean = WarpSum(sum) / columns;
  const float mean_dot = WarpSum(dot) / columns;

  ForEachOwnOctet<kHeld>(columns, [&](int slot, int column) {
    Octet d_sum = d_normalized(slot, column);
    const Octet values = Widen(normalized[slot]);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      d_sum[i] = (d_sum[i] - mean - values[i] * mean_dot) * inverse_deviation;
    }
    Store(d_sum, at.gradient + start + column, columns - column);
    if (at.d_x == nullptr) return;
    const Octet d_x = Times(d_sum, DropoutFactors(dropout, matrix, row, column));
    Store(d_x, at.d_x + start + column, columns - column);
    if constexpr (kHeld) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) OwnInputBiasSum(slot, i) += d_x[i];
    }
  });
}

// A block takes a slice of the rows. If they are held it sets partials[slice, 3, columns].
template <typename T, bool kHeld>
__global__ void __launch_bounds__(kThreads)
    LayerNormBackwardKernel(TokenMatrix matrix, Dropout dropout, NormGradients<T> at,
                            int rows_per_slice, float* partials) {
  const int64_t first = int64_t{blockIdx.x} * rows_per_slice;
  HeldSums sums;
  if constexpr (kHeld) {
#pragma unroll
    for (int i = 0; i < kHeldOctets * kOctet; ++i) OwnInputBiasSum(i / kOctet, i % kOctet) = 0;
  }
#pragma unroll 1
  for (int64_t row = first + Warp(); row < first + rows_per_slice && row < matrix.rows;
       row += kWarps) {
    RowBackward<T, kHeld>(matrix, dropout, at, row, sums);
  }
  if constexpr (kHeld) {
    const int columns = matrix.columns;
    float* const own = partials + int64_t{blockIdx.x} * kSummedVectors * columns;
#pragma unroll
    for (int slot = 0; slot < kHeldOctets; ++slot) {
      if (slot * kWarpColumns >= columns) continue;
      const Octet weight_sums = SumOverRows(sums.d_weight[slot], kLanes);
      const Octet bias_sums = SumOverRows(sums.d_bias[slot], kLanes);
      Octet input_bias_sums;
#pragma unroll
      for (int i = 0; i < kOctet; ++i) input_bias_sums[i] = OwnInputBiasSum(slot, i);
      input_bias_sums = SumOverRows(input_bias_sums, kLanes);
      if (Warp() != 0) continue;
      const int column = slot * kWarpColumns + Lane() * kOctet;
      Store(weight_sums, own + column, columns - column);
      Store(bias_sums, own + columns + column, columns - column);
      Store(input_bias_sums, own + 2 * columns + column, columns - column);
    }
  }
}

struct ProductRows {
  ConstValues left;
  ConstValues right;
  int64_t stride;

  __device__ Octet operator()(int64_t row, int column, int count) const {
    const int64_t i = row * stride + column;
    return Times(Load(left + i, count), Load(right + i, count));
  }
};

// Adds the weight's and bias's gradients for rows that are not held. Call before `d_y` changes.
cudaError_t AddWideGradients(cudaStream_t stream, TokenMatrix matrix, ConstValues d_y,
                             ConstValues normalized, float* scratch, AffineGradient d_layer) {
  const int columns = matrix.columns;
  const cudaError_t error = LaunchColumnSums(
      stream, matrix.rows, columns, ProductRows{d_y, normalized, columns}, scratch, d_layer.weight);
  if (error != cudaSuccess) return error;
  return AddColumnSums(stream, matrix.rows, columns, columns, d_y, scratch, d_layer.bias);
}

}  // namespace

cudaError_t LayerNormForward(cudaStream_t stream, TokenMatrix matrix, ConstValues x,
                             Dropout dropout, ConstValues residual, Affine layer, float epsilon,
                             LayerNormState state, Values y) {
  return WithType(y, [&]<typename T>(T* typed_y) {
    return Launch(matrix.columns <= kMaxHeldColumns ? LayerNormForwardKernel<T, true>
                                                    : LayerNormForwardKernel<T, false>,
                  WarpPerRow(matrix.rows), stream, matrix, dropout,
                  NormInputs<T>{x.as<T>(), residual.as<T>(), layer, epsilon},
                  state.normalized.as<T>(), state.inverse_deviation, typed_y);
  });
}

int64_t LayerNormScratch(int rows, int columns) {
  if (columns > kMaxHeldColumns) return ColumnSumScratch(rows, columns);
  return DivideRoundingUp(rows, RowsPerSlice(rows)) * kSummedVectors * columns;
}

cudaError_t LayerNormBackward(cudaStream_t stream, TokenMatrix matrix, Dropout dropout,
                              const float* weight, LayerNormState state, Values gradient,
                              Values d_x, float* scratch, AffineGradient d_layer,
                              float* d_input_bias) {
  const int columns = matrix.columns;
  const bool held = columns <= kMaxHeldColumns;
  const int rows_per_slice = RowsPerSlice(matrix.rows);
  const auto slices = static_cast<int>(DivideRoundingUp(matrix.rows, rows_per_slice));
  cudaError_t error = cudaSuccess;
  if (!held) error = AddWideGradients(stream, matrix, gradient, state.normalized, scratch, d_layer);
  if (error != cudaSuccess) return error;
  error = WithType(gradient, [&]<typename T>(T* typed) {
    return Launch(held ? LayerNormBackwardKernel<T, true> : LayerNormBackwardKernel<T, false>,
                  {dim3(slices), held ? sizeof(NormBackwardMemory) : 0}, stream, matrix, dropout,
                  NormGradients<T>{weight, state.normalized.as<T>(), state.inverse_deviation, typed,
                                   d_x.as<T>()},
                  rows_per_slice, scratch);
  });
  if (error != cudaSuccess) return error;
  if (held) {
    return AddSlices(stream, slices, columns, int64_t{kSummedVectors} * columns, scratch,
                     {d_layer.weight, d_layer.bias, d_input_bias});
  }
  if (d_input_bias == nullptr) return cudaSuccess;
  return AddColumnSums(stream, matrix.rows, columns, columns, d_x, scratch, d_input_bias);
}

}  // namespace shoal::cuda::kernels
