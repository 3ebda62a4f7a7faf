#include "worker/backend/cpu/product.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/strings/str_format.h"
#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"

namespace shoal::cpu {
namespace {

// A tile's edges fall between cache lines, and between the rows of oneDNN's kernels.
constexpr int kGrain = 16;
// About this many multiply-adds take as long as passing over one float.
constexpr int kMultiplyAddsPerFloat = 8;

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

Product TileOf(Product product, Side rows, Side columns) {
  product.m = static_cast<int>(rows.size);
  product.n = static_cast<int>(columns.size);
  product.a = product.a.From(rows.begin, 0);
  product.b = product.b.From(0, columns.begin);
  product.c += rows.begin * product.c_stride + columns.begin;
  if (product.bias != nullptr) product.bias += columns.begin;
  return product;
}

// oneDNN's SGEMM is as fast here as a matmul primitive, and needs nothing built for each shape,
// which matters because every batch has its own number of tokens.
dnnl_status_t MultiplyByOneDnn(const Product& product, OnFinished on_finished) {
  const auto& [m, n, k, a, b, mode, c, c_stride, bias] = product;
  for (int r = 0; bias != nullptr && r < m; ++r) std::copy_n(bias, n, c + r * c_stride);
  const LibraryThreads alone(1);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1, a.data, a.stride,
                 b.data, b.stride, bias != nullptr || mode == WriteMode::kAdd ? 1 : 0, c, c_stride);
  for (int r = 0; r < m; ++r) on_finished(c + r * c_stride, n);
  return status;
}

}  // namespace

absl::Status Multiply(Threads threads, const Product& product, OnFinished on_finished) {
  const int parts =
      threads.CountFor(int64_t{product.m} * product.n * (1 + product.k / kMultiplyAddsPerFloat));
  const int row_parts = RowParts(product, parts);
  std::atomic<dnnl_status_t> failure = dnnl_success;
  threads.Run(parts, [&](int part) {
    const Product tile = TileOf(product, PartOf(product.m, row_parts, part % row_parts),
                                PartOf(product.n, parts / row_parts, part / row_parts));
    if (tile.m == 0 || tile.n == 0 || MultiplyPacked(tile, on_finished)) return;
    const dnnl_status_t status = MultiplyByOneDnn(tile, on_finished);
    if (status != dnnl_success) failure = status;
  });
  if (failure == dnnl_success) return absl::OkStatus();
  return {failure == dnnl_out_of_memory ? absl::StatusCode::kResourceExhausted
                                        : absl::StatusCode::kInternal,
          absl::StrFormat("oneDNN cannot multiply %dx%d by %dx%d: %s", product.m, product.k,
                          product.k, product.n, dnnl_status2str(failure))};
}

}  // namespace shoal::cpu
