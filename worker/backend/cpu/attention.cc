// A thread takes one head of one sequence at a time, and its queries in blocks whose scores stay in
// the cache. Keys are transposed first, so that every product runs along contiguous rows.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>

#include "common/base/status_macros.h"
#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/attention.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/dropout-inl.h"
#include "worker/backend/cpu/small_product-inl.h"
#include "worker/backend/cpu/transpose-inl.h"
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

constexpr int kQueryBlock = 64;

// Rows of scores are padded to whole vectors and whole dropout blocks.
int Padded(int length) {
  constexpr int kMultiple = std::max(kLanes, Dropout::kColumnsPerBlock);
  return (length + kMultiple - 1) / kMultiple * kMultiple;
}

// One head of one sequence.
struct Head {
  const AttentionShape& shape;
  int index;
  int first_token;
  int length;
  uint32_t sample;

  float scale() const { return 1 / std::sqrt(static_cast<float>(shape.head_size)); }

  // This head's part of a [tokens, parts, heads, size] tensor.
  template <typename Float>
  Rows<Float> In(Float* tensor, int size, int parts = 1, int part = 0) const {
    const int64_t width = int64_t{shape.heads} * size;
    return {tensor + (int64_t{first_token} * parts + part) * width + index * size, parts * width};
  }

  template <typename Float>
  struct QueryKeyValue {
    Rows<Float> query, key, value;
  };

  template <typename Float>
  QueryKeyValue<Float> InQkv(Float* qkv) const {
    const int size = shape.head_size;
    return {In(qkv, size, 3, 0), In(qkv, size, 3, 1), In(qkv, size, 3, 2)};
  }
};

// One thread's scratch memory, as matrices with rows of Padded(length).
struct Buffers {
  static int RowCount(const AttentionShape& shape) { return 5 * shape.head_size + 3 * kQueryBlock; }

  Buffers(const Head& head, float* scratch)
      : keys{scratch, Padded(head.length)},
        values(keys.From(head.shape.head_size)),
        compact(values.From(head.shape.head_size)),
        probabilities(compact.From(3 * head.shape.head_size)),
        dropped(probabilities.From(std::min(head.length, kQueryBlock))),
        d_scores(dropped.From(std::min(head.length, kQueryBlock))) {}

  Rows<float> keys;  // Transposed, like `values`.
  Rows<float> values;
  Rows<float> compact;  // Holds three results of Compact.
  Rows<float> probabilities;
  Rows<float> dropped;
  Rows<float> d_scores;
};

Rows<const float> Const(Rows<float> rows) { return {rows.data, rows.stride}; }

// Pads with zeros, which makes the padding of all scores finite.
void Transpose(const Head& head, Rows<const float> from, Rows<float> to) {
  const int size = head.shape.head_size;
  for (int first = 0; first < to.stride; first += kLanes) {
    const int count = std::clamp(head.length - first, 0, kLanes);
    if (count < kLanes) {
      for (int i = 0; i < size; ++i) hn::StoreU(Splat(0), Floats(), to[i] + first);
    }
    if (count > 0) TransposeRows(count, size, from.From(first), {to.data + first, to.stride});
  }
}

// Returns a copy of `from` without gaps, in one of the three slots. In place, a head's rows are so
// far apart that they crowd into a few sets of the cache, which holds only a short sequence's.
Rows<const float> Compact(const Head& head, Rows<const float> from, const Buffers& buffers,
                          int slot) {
  constexpr int kShort = 24;
  if (head.length <= kShort) return from;
  const int size = head.shape.head_size;
  const Rows<float> to = {buffers.compact[slot * size], size};
  for (int token = 0; token < head.length; ++token) {
    ForEachVector(0, size, [&](auto at) HWY_ATTR { at.Store(at.Load(from[token]), to[token]); });
  }
  return Const(to);
}

// scores = rows * transposed, for `count` rows.
void Score(const Head& head, int count, Rows<const float> rows, Rows<float> transposed,
           Rows<float> scores) {
  Multiply({.rows = count,
            .depth = head.shape.head_size,
            .columns = static_cast<int>(scores.stride),
            .a = rows,
            .b = Const(transposed),
            .c = scores});
}

// Sums the tokens' rows for each of `count` queries, by that query's weights.
void MixTokens(const Head& head, int count, Rows<float> weights, Rows<const float> tokens,
               float scale, Rows<float> result) {
  Multiply({.rows = count,
            .depth = head.length,
            .columns = head.shape.head_size,
            .a = Const(weights),
            .b = tokens,
            .c = result,
            .scale = scale});
}

// Sums `count` queries' rows for each token, by their weights for that token.
void MixQueries(const Head& head, int count, Rows<float> weights, Rows<const float> queries,
                float scale, WriteMode mode, Rows<float> result) {
  Multiply({.rows = head.length,
            .depth = count,
            .columns = head.shape.head_size,
            .a = Const(weights),
            .a_is_transposed = true,
            .b = queries,
            .c = result,
            .scale = scale,
            .mode = mode});
}

// Returns the probabilities after dropout.
Rows<float> Drop(const Head& head, const Dropout& dropout, int first, int count,
                 const Buffers& buffers) {
  if (dropout.rate == 0) return buffers.probabilities;
  DropRows(dropout, head.sample, Dropout::AttentionRow(head.index, first), count,
           Padded(head.length), buffers.probabilities.data, buffers.dropped.data);
  return buffers.dropped;
}

void HeadForward(const Head& head, const float* qkv, const Dropout& dropout, AttentionState state,
                 const Buffers& buffers) {
  const auto [query, key, spread_value] = head.InQkv(qkv);
  const Rows<const float> value = Compact(head, spread_value, buffers, 0);
  const Rows<float> context = head.In(state.context.floats(), head.shape.head_size);
  const Rows<float> log_sum_exp = head.In(state.log_sum_exp, 1);
  const float scale = head.scale();
  Transpose(head, key, buffers.keys);
  for (int first = 0; first < head.length; first += kQueryBlock) {
    const int count = std::min(kQueryBlock, head.length - first);
    Score(head, count, query.From(first), buffers.keys, buffers.probabilities);
    for (int i = 0; i < count; ++i) {
      float* const row = buffers.probabilities[i];
      const SoftmaxTotal total = Softmax(head.length, scale, row, row);
      *log_sum_exp[first + i] = total.largest + total.log_sum;
    }
    MixTokens(head, count, Drop(head, dropout, first, count, buffers), value, 1,
              context.From(first));
  }
}

// Turns `gradient` from that of the dropped probabilities into that of the scaled scores.
void SoftmaxBackward(int length, const float* probabilities, const float* dropped,
                     float* gradient) {
  Vector products = Splat(0);
  ForEachVector(0, length, [&](auto at) HWY_ATTR {
    products = hn::MulAdd(at.Load(dropped), at.Load(gradient), products);
  });
  const Vector expected = Splat(SumOf(products));
  ForEachVector(0, length, [&](auto at) HWY_ATTR {
    const Vector own = hn::Mul(at.Load(dropped), at.Load(gradient));
    at.Store(hn::NegMulAdd(at.Load(probabilities), expected, own), gradient);
  });
}

void HeadBackward(const Head& head, const float* qkv, const Dropout& dropout, AttentionState state,
                  const float* all_d_context, float* d_qkv, const Buffers& buffers) {
  const auto [spread_query, spread_key, value] = head.InQkv(qkv);
  const Rows<const float> query = Compact(head, spread_query, buffers, 0);
  const Rows<const float> key = Compact(head, spread_key, buffers, 1);
  const auto [d_query, d_key, d_value] = head.InQkv(d_qkv);
  const Rows<const float> d_context =
      Compact(head, head.In(all_d_context, head.shape.head_size), buffers, 2);
  const Rows<float> log_sum_exp = head.In(state.log_sum_exp, 1);
  const float scale = head.scale();
  Transpose(head, key, buffers.keys);
  Transpose(head, value, buffers.values);
  for (int first = 0; first < head.length; first += kQueryBlock) {
    const int count = std::min(kQueryBlock, head.length - first);
    Score(head, count, query.From(first), buffers.keys, buffers.probabilities);
    for (int i = 0; i < count; ++i) {
      float* const row = buffers.probabilities[i];
      const Vector total = Splat(*log_sum_exp[first + i]);
      ForEachVector(0, head.length, [&](auto at) HWY_ATTR {
        at.Store(Exp(hn::MulSub(at.Load(row), Splat(scale), total)), row);
      });
    }
    const Rows<float> dropped = Drop(head, dropout, first, count, buffers);
    Score(head, count, d_context.From(first), buffers.values, buffers.d_scores);
    for (int i = 0; i < count; ++i) {
      SoftmaxBackward(head.length, buffers.probabilities[i], dropped[i], buffers.d_scores[i]);
    }
    const WriteMode mode = first == 0 ? WriteMode::kSet : WriteMode::kAdd;
    MixTokens(head, count, buffers.d_scores, key, scale, d_query.From(first));
    MixQueries(head, count, buffers.d_scores, query.From(first), scale, mode, d_key);
    MixQueries(head, count, dropped, d_context.From(first), 1, mode, d_value);
  }
}

// Lengths differ, so threads claim heads as they come free.
absl::Status ForEachHead(Threads threads, Scratch& scratch, const AttentionShape& shape,
                         absl::FunctionRef<void(const Head&, const Buffers&)> body) {
  const int64_t heads = int64_t{shape.sequences} * shape.heads;
  const int64_t work = int64_t{shape.tokens} * shape.heads * (shape.head_size + shape.max_length);
  const int parts = static_cast<int>(std::min<int64_t>(threads.CountFor(work), heads));
  const size_t floats = size_t{1} * Buffers::RowCount(shape) * Padded(shape.max_length);
  ASSIGN_OR_RETURN(std::byte* const memory, scratch.Reserve(parts * floats * sizeof(float)));
  std::atomic<int64_t> next = 0;
  threads.Run(parts, [&](int part) {
    for (int64_t i = next++; i < heads; i = next++) {
      const int64_t sequence = i / shape.heads;
      const Head head = {.shape = shape,
                         .index = static_cast<int>(i % shape.heads),
                         .first_token = shape.offsets[sequence],
                         .length = shape.offsets[sequence + 1] - shape.offsets[sequence],
                         .sample = static_cast<uint32_t>(shape.samples[sequence])};
      body(head, Buffers(head, reinterpret_cast<float*>(memory) + part * floats));
    }
  });
  return absl::OkStatus();
}

absl::Status AttentionForwardKernel(Threads threads, Scratch& scratch, AttentionShape shape,
                                    const float* qkv, Dropout dropout, AttentionState state) {
  return ForEachHead(threads, scratch, shape, [&](const Head& head, const Buffers& buffers) {
    HeadForward(head, qkv, dropout, state, buffers);
  });
}

absl::Status AttentionBackwardKernel(Threads threads, Scratch& scratch, AttentionShape shape,
                                     const float* qkv, Dropout dropout, AttentionState state,
                                     const float* d_context, float* d_qkv) {
  return ForEachHead(threads, scratch, shape, [&](const Head& head, const Buffers& buffers) {
    HeadBackward(head, qkv, dropout, state, d_context, d_qkv, buffers);
  });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(AttentionForward);
SHOAL_DISPATCH(AttentionBackward);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
