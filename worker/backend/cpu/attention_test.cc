#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using AttentionTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, AttentionTest, testing::ValuesIn(AllSettings()), SettingName);

struct Reference {
  Reference(const AttentionShape& shape, const Floats& qkv, Dropout dropout,
            const Floats& d_context)
      : context(d_context.size()), log_sum_exp(shape.tokens * shape.heads), d_qkv(qkv.size()) {
    for (int s = 0; s < shape.sequences; ++s) {
      for (int head = 0; head < shape.heads; ++head) {
        for (int query = 0; query < shape.offsets[s + 1] - shape.offsets[s]; ++query) {
          AddQuery(shape, qkv, dropout, d_context, s, head, query);
        }
      }
    }
  }

  void AddQuery(const AttentionShape& shape, const Floats& qkv, Dropout dropout,
                const Floats& d_context, int sequence, int head, int query) {
    const int first = shape.offsets[sequence];
    const int length = shape.offsets[sequence + 1] - first;
    const int size = shape.head_size;
    const auto at = [&](int token, int part) {
      return (((first + token) * 3 + part) * shape.heads + head) * size;
    };
    const int row = (first + query) * shape.heads + head;
    const double scale = 1 / std::sqrt(size);

    Doubles probabilities(length);
    double sum = 0;
    for (int key = 0; key < length; ++key) {
      double score = 0;
      for (int i = 0; i < size; ++i) score += scale * qkv[at(query, 0) + i] * qkv[at(key, 1) + i];
      sum += probabilities[key] = std::exp(score);
    }
    log_sum_exp[row] = std::log(sum);
    Doubles d_probabilities(length);
    double expected = 0;
    for (int key = 0; key < length; ++key) {
      probabilities[key] /= sum;
      const double factor =
          dropout.Factor(shape.samples[sequence], Dropout::AttentionRow(head, query), key);
      for (int i = 0; i < size; ++i) {
        context[row * size + i] += probabilities[key] * factor * qkv[at(key, 2) + i];
        d_qkv[at(key, 2) + i] += probabilities[key] * factor * d_context[row * size + i];
        d_probabilities[key] += factor * d_context[row * size + i] * qkv[at(key, 2) + i];
      }
      expected += probabilities[key] * d_probabilities[key];
    }
    for (int key = 0; key < length; ++key) {
      const double d_score = scale * probabilities[key] * (d_probabilities[key] - expected);
      for (int i = 0; i < size; ++i) {
        d_qkv[at(query, 0) + i] += d_score * qkv[at(key, 1) + i];
        d_qkv[at(key, 1) + i] += d_score * qkv[at(query, 0) + i];
      }
    }
  }

  Doubles context;
  Doubles log_sum_exp;
  Doubles d_qkv;
};

struct Case {
  std::vector<int> lengths;
  int heads;
  int head_size;
};

TEST_P(AttentionTest, MatchesItsDefinition) {
  for (const auto& [lengths, heads, head_size] : std::vector<Case>{{{1}, 1, 1},
                                                                   {{3, 1, 8, 9}, 3, 5},
                                                                   {{16, 17, 2, 33}, 2, 64},
                                                                   {{64, 5}, 1, 115},
                                                                   {{7, 131, 65, 1}, 2, 19}}) {
    for (const float rate : {0.0F, 0.3F}) {
      SCOPED_TRACE(testing::Message() << "head size " << head_size << " at " << rate);
      const int sequences = static_cast<int>(lengths.size());
      std::vector<int32_t> offsets = {0};
      for (const int length : lengths) offsets.push_back(offsets.back() + length);
      const std::vector<int32_t> samples = RandomIndices(sequences, 1'000'000);
      const int tokens = offsets.back();
      const AttentionShape shape = {sequences,     tokens,    std::ranges::max(lengths),
                                    heads,         head_size, offsets.data(),
                                    samples.data()};
      const Floats qkv = Random(tokens * 3 * heads * head_size, 2);
      const Floats d_context = Random(tokens * heads * head_size);
      const Reference expected(shape, qkv, TestDropout(rate), d_context);

      Floats context = Unset(std::ssize(d_context));
      Floats log_sum_exp = Unset(tokens * heads);
      const AttentionState state = {context.data(), log_sum_exp.data()};
      device().AttentionForward(shape, qkv.data(), TestDropout(rate), state);
      EXPECT_TRUE(Close(context, expected.context));
      EXPECT_TRUE(Close(log_sum_exp, expected.log_sum_exp));
      Floats d_qkv = Unset(std::ssize(qkv));
      Floats d_bias = Random(3 * heads * head_size);
      Doubles expected_d_bias = Widened(d_bias);
      for (size_t i = 0; i < qkv.size(); ++i) {
        expected_d_bias[i % d_bias.size()] += expected.d_qkv[i];
      }
      device().AttentionBackward(shape, qkv.data(), TestDropout(rate), state, d_context.data(),
                                 d_qkv.data(), d_bias.data());
      EXPECT_TRUE(Close(d_qkv, expected.d_qkv));
      EXPECT_TRUE(Close(d_bias, expected_d_bias));
    }
  }
}

TEST_P(AttentionTest, SurvivesLargeScoresAndKeepsNaNWithinItsSequence) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  const std::vector<int32_t> offsets = {0, 2, 4};
  const std::vector<int32_t> samples = {0, 1};
  const Floats qkv = {1, 1, 1, 1, kNaN, 1, 100, 100, 3, -100, -100, 4};
  Floats context = Unset(4);
  Floats log_sum_exp = Unset(4);
  device().AttentionForward({2, 4, 2, 1, 1, offsets.data(), samples.data()}, qkv.data(), {},
                            {context.data(), log_sum_exp.data()});
  EXPECT_TRUE(std::isnan(context[0]));
  EXPECT_EQ(context[2], 3);
  EXPECT_EQ(context[3], 4);
}

}  // namespace
}  // namespace shoal::cpu
