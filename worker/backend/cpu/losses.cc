#include <algorithm>
#include <cmath>
#include <limits>

#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {
namespace {

constexpr int64_t kSpanEnds = 2;
constexpr float kLowest = -std::numeric_limits<float>::infinity();

// Returns one row's loss. A class's target is its share of the smoothed label times its weight, so
// the targets need not add up to 1.
double WeightedRowLoss(int classes, const float* logits, int label, const LossGradient& gradient,
                       float* d_logits) {
  const double spread = double{gradient.smoothing} / classes;
  const auto target = [&](int c) {
    return gradient.class_weights[c] * (c == label ? 1.0 - gradient.smoothing + spread : spread);
  };
  const double largest = *std::max_element(logits, logits + classes);
  double sum = 0;
  double targets = 0;
  double lags = 0;
  for (int c = 0; c < classes; ++c) {
    sum += std::exp(logits[c] - largest);
    targets += target(c);
    lags += target(c) * (largest - logits[c]);
  }
  for (int c = 0; d_logits != nullptr && c < classes; ++c) {
    const double probability = std::exp(logits[c] - largest) / sum;
    d_logits[c] = static_cast<float>(gradient.factor * (targets * probability - target(c)));
  }
  return targets * std::log(sum) + lags;
}

// One column's share of a span's loss.
double SpanEndLoss(int length, const float* logits, int label, float* d_logits) {
  double largest = kLowest;
  for (int i = 0; i < length; ++i) largest = std::max<double>(largest, logits[i * kSpanEnds]);
  const auto power = [&](int i) { return std::exp(logits[i * kSpanEnds] - largest); };
  double sum = 0;
  for (int i = 0; i < length; ++i) sum += power(i);
  const double loss = std::log(sum) + (largest - logits[label * kSpanEnds]);
  for (int i = 0; d_logits != nullptr && i < length; ++i) {
    d_logits[i * kSpanEnds] =
        static_cast<float>((power(i) / sum - (i == label ? 1 : 0)) / kSpanEnds);
  }
  return loss / kSpanEnds;
}

struct LossAndSlope {
  double loss;
  double slope;
};

LossAndSlope LossOf(ValueLoss loss, double x, double y) {
  if (loss == ValueLoss::kSquaredError) return {(x - y) * (x - y), 2 * (x - y)};
  return {std::max(x, 0.0) - x * y + std::log1p(std::exp(-std::abs(x))),
          1 / (1 + std::exp(-x)) - y};
}

}  // namespace

void WeightedCrossEntropy(Threads threads, int rows, int classes, const float* logits,
                          const int32_t* labels, float* losses, LossGradient gradient) {
  float* const d_logits = gradient.d_logits.floats();
  threads.Split(rows, 1, int64_t{rows} * classes, [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      float* const d_row = d_logits == nullptr ? nullptr : d_logits + r * classes;
      losses[r] = static_cast<float>(
          WeightedRowLoss(classes, logits + r * classes, labels[r], gradient, d_row));
    }
  });
}

void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                      const int32_t* labels, float* losses, float* d_logits) {
  for (int64_t s = 0; s < sequences; ++s) {
    double loss = 0;
    for (int64_t end = 0; end < kSpanEnds; ++end) {
      const int64_t first = offsets[s] * kSpanEnds + end;
      loss += SpanEndLoss(offsets[s + 1] - offsets[s], logits + first, labels[s * kSpanEnds + end],
                          d_logits == nullptr ? nullptr : d_logits + first);
    }
    losses[s] = static_cast<float>(loss);
  }
}

void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits, const float* values,
                   float* losses, float* d_logits) {
  for (int64_t r = 0; r < rows; ++r) {
    double sum = 0;
    for (int64_t i = r * columns; i < (r + 1) * columns; ++i) {
      const LossAndSlope term = LossOf(loss, logits[i], values[i]);
      sum += term.loss;
      if (d_logits != nullptr) d_logits[i] = static_cast<float>(term.slope / columns);
    }
    losses[r] = static_cast<float>(sum / columns);
  }
}

void ArgMax(Threads threads, int rows, int columns, const float* x, int32_t* choices) {
  threads.Split(rows, 1, int64_t{rows} * columns, [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      const float* const row = x + r * columns;
      float largest = kLowest;
      choices[r] = 0;
      for (int c = 0; c < columns; ++c) {
        if (row[c] > largest) {
          largest = row[c];
          choices[r] = c;
        }
      }
    }
  });
}

}  // namespace shoal::cpu
