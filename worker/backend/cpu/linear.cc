#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {
namespace {

// A tile's edges fall between cache lines, and between the rows of oneDNN's kernels.
constexpr int kGrain = 16;
// About this many multiply-adds take as long as passing over one float.
constexpr int kMultiplyAddsPerFloat = 8;

struct Operand {
  const float* data;
  bool transposed = false;
};

// c = (or +=) a * b, where a is [m, k] and b is [k, n] after any transposition.
struct Product {
  int m;
  int n;
  int k;
  Operand a;
  Operand b;
  WriteMode mode;
  float* c;
  const float* bias = nullptr;  // [n] Each row starts from it. Only with kSet.
};

// Called when a range of c is final, on the thread that computed it.
using OnFinished = absl::FunctionRef<void(int64_t offset, int64_t count)>;

struct Side {
  int64_t begin;
  int64_t size;
};

Side PartOf(int64_t length, int parts, int part) {
  const int64_t grains = (length + kGrain - 1) / kGrain;
  const int64_t begin = std::min(length, grains * part / parts * kGrain);
  return {begin, std::min(length, grains * (part + 1) / parts * kGrain) - begin};
}

// Returns into how many parts to cut the rows so that `parts` threads read the least.
int RowParts(const Product& product, int parts) {
  int best = 1;
  auto read = [&](int cuts) { return product.m / cuts + product.n / (parts / cuts); };
  for (int cuts = 2; cuts <= parts; ++cuts) {
    if (parts % cuts == 0 && read(cuts) <= read(best)) best = cuts;
  }
  return best;
}

dnnl_status_t MultiplyTile(const Product& product, Side rows, Side columns,
                           OnFinished on_finished) {
  if (rows.size == 0 || columns.size == 0) return dnnl_success;
  const auto& [m, n, k, a, b, mode, c, bias] = product;
  const int64_t corner = rows.begin * n + columns.begin;
  for (int64_t r = 0; bias != nullptr && r < rows.size; ++r) {
    std::copy_n(bias + columns.begin, columns.size, c + corner + r * n);
  }
  const LibraryThreads alone(1);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows.size, columns.size, k, 1,
                 a.data + rows.begin * (a.transposed ? 1 : k), a.transposed ? m : k,
                 b.data + columns.begin * (b.transposed ? k : 1), b.transposed ? k : n,
                 bias != nullptr || mode == WriteMode::kAdd ? 1 : 0, c + corner, n);
  for (int64_t r = 0; r < rows.size; ++r) on_finished(corner + r * n, columns.size);
  return status;
}

// Each thread takes a tile of c from its bias to its last use, so the tile stays in its cache.
absl::Status Multiply(
    Threads threads, const Product& product,
    OnFinished on_finished = [](int64_t /*offset*/, int64_t /*count*/) {}) {
  const int parts =
      threads.CountFor(int64_t{product.m} * product.n * (1 + product.k / kMultiplyAddsPerFloat));
  const int row_parts = RowParts(product, parts);
  std::atomic<dnnl_status_t> failure = dnnl_success;
  threads.Run(parts, [&](int part) {
    const dnnl_status_t status =
        MultiplyTile(product, PartOf(product.m, row_parts, part % row_parts),
                     PartOf(product.n, parts / row_parts, part / row_parts), on_finished);
    if (status != dnnl_success) failure = status;
  });
  if (failure == dnnl_success) return absl::OkStatus();
  return {failure == dnnl_out_of_memory ? absl::StatusCode::kResourceExhausted
                                        : absl::StatusCode::kInternal,
          absl::StrFormat("oneDNN cannot multiply %dx%d by %dx%d: %s", product.m, product.k,
                          product.k, product.n, dnnl_status2str(failure))};
}

Product ForwardProduct(LinearShape shape, const float* x, Affine layer, float* y) {
  return {.m = shape.rows,
          .n = shape.outputs,
          .k = shape.inputs,
          .a = {x},
          .b = {layer.weight, /*transposed=*/true},
          .mode = WriteMode::kSet,
          .c = y,
          .bias = layer.bias};
}

Product InputProduct(LinearShape shape, const float* d_y, const float* weight, WriteMode mode,
                     float* d_x) {
  return {shape.rows, shape.inputs, shape.outputs, {d_y}, {weight}, mode, d_x};
}

}  // namespace

absl::Status LinearForward(Threads threads, LinearShape shape, const float* x, Affine layer,
                           float* y) {
  return Multiply(threads, ForwardProduct(shape, x, layer, y));
}

absl::Status LinearActivationForward(Threads threads, LinearShape shape, const float* x,
                                     Affine layer, Activation activation, float* before,
                                     float* after) {
  return Multiply(
      threads, ForwardProduct(shape, x, layer, before), [&](int64_t offset, int64_t count) {
        ActivationForward(Threads(1), activation, count, before + offset, after + offset);
      });
}

absl::Status LinearBackwardInput(Threads threads, LinearShape shape, const float* d_y,
                                 const float* weight, WriteMode mode, float* d_x) {
  return Multiply(threads, InputProduct(shape, d_y, weight, mode, d_x));
}

absl::Status LinearActivationBackward(Threads threads, LinearShape shape, const float* d_y,
                                      const float* weight, Activation activation,
                                      const float* before, float* d_before) {
  return Multiply(threads, InputProduct(shape, d_y, weight, WriteMode::kSet, d_before),
                  [&](int64_t offset, int64_t count) {
                    ActivationBackward(Threads(1), activation, count, before + offset,
                                       d_before + offset);
                  });
}

absl::Status LinearBackwardWeights(Threads threads, LinearShape shape, const float* x,
                                   const float* d_y, AffineGradient d_layer) {
  AddColumnSums(threads, shape.rows, shape.outputs, d_y, nullptr, d_layer.bias);
  if (d_layer.weight == nullptr) return absl::OkStatus();
  return Multiply(threads, {.m = shape.outputs,
                            .n = shape.inputs,
                            .k = shape.rows,
                            .a = {d_y, /*transposed=*/true},
                            .b = {x},
                            .mode = WriteMode::kAdd,
                            .c = d_layer.weight});
}

}  // namespace shoal::cpu
