// The models' passes, which need a device and so cannot be tested in their own package.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

constexpr std::array<int32_t, 5> kSamples = {7, 0, 12, 5, 1001};

double Dot(absl::Span<const float> a, absl::Span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

// Moves each tensor along its own gradient, and along a random direction, by `step` both ways.
// `tolerance` is relative to the norm of the tensor's gradient.
void ExpectGradientMatchesDifferences(const Problem& problem, double step, double tolerance) {
  Trainer trainer(problem);
  const double loss = trainer.Train(kSamples).loss_sum;
  const double rounding = 2 * loss * std::numeric_limits<float>::epsilon() / step;
  const std::vector<float> gradient = trainer.gradient();
  for (const Parameter& tensor : problem.model->parameters().tensors()) {
    const absl::Span<float> weights = trainer.weights().subspan(tensor.offset, tensor.size);
    const std::vector<float> original(weights.begin(), weights.end());
    const auto own = absl::MakeConstSpan(gradient).subspan(tensor.offset, tensor.size);
    const double norm = std::sqrt(Dot(own, own));
    if (SoftmaxIgnores(tensor, *problem.model)) {
      EXPECT_LT(norm, 1e-5) << tensor.name;
      continue;
    }
    ASSERT_GT(norm, 20 * rounding) << tensor.name;
    std::mt19937 generator(tensor.offset);
    std::vector<float> random(tensor.size);
    for (float& value : random) value = std::uniform_real_distribution<float>(-1, 1)(generator);

    for (const absl::Span<const float> direction : {own, absl::MakeConstSpan(random)}) {
      const double length = std::sqrt(Dot(direction, direction));
      const auto loss_at = [&](double distance) {
        for (int64_t i = 0; i < tensor.size; ++i) {
          weights[i] = static_cast<float>(original[i] + distance * direction[i] / length);
        }
        return trainer.Train(kSamples).loss_sum;
      };
      const double difference = (loss_at(step) - loss_at(-step)) / (2 * step);
      EXPECT_NEAR(Dot(own, direction) / length, difference, tolerance * norm + rounding)
          << tensor.name;
    }
    std::ranges::copy(original, weights.begin());
  }
}

TEST(GradientTest, Bert) { ExpectGradientMatchesDifferences(BertProblem(TinyBert(0)), 1e-2, 2e-3); }

TEST(GradientTest, EveryHeadWithDropout) {
  for (const BertHead head : kAllHeads) {
    SCOPED_TRACE(static_cast<int>(head));
    ExpectGradientMatchesDifferences(BertProblem(TinyBert(0.2F), head), 5e-3, 2e-3);
  }
}

TEST(GradientTest, BertWithOneWideLayer) {
  BertConfig config = TinyBert(0.2F);
  config.num_hidden_layers = 1;
  config.intermediate_size = 70;
  config.hidden_act = Activation::kGeluTanh;
  ExpectGradientMatchesDifferences(BertProblem(config), 1e-2, 2e-3);
}

// The steps are shorter than BERT's, and the differences rougher, because of the kinks of ReLU and
// pooling.
TEST(GradientTest, Convnet) { ExpectGradientMatchesDifferences(ConvnetProblem({}), 5e-4, 1e-2); }

TEST(GradientTest, ConvnetOnOddColourImages) {
  ExpectGradientMatchesDifferences(ConvnetProblem({.height = 21, .width = 27, .channels = 3}), 5e-4,
                                   1e-2);
}

TEST(GradientTest, OnlyThePadTokensEmbeddingGetsNone) {
  constexpr int kPad = 4;
  BertConfig config = TinyBert(0.2F);
  const Problem plain = BertProblem(config);
  config.pad_token_id = kPad;
  const Problem padded = BertProblem(config);
  Trainer expected(plain);
  Trainer actual(padded);
  std::ranges::copy(expected.weights(), actual.weights().begin());
  expected.Train(kSamples);
  actual.Train(kSamples);

  std::vector<float> gradient = expected.gradient();
  const auto row = absl::MakeSpan(gradient).subspan(kPad * config.hidden_size, config.hidden_size);
  ASSERT_GT(Dot(row, row), 0);
  std::ranges::fill(row, 0);
  EXPECT_EQ(actual.gradient(), gradient);
}

TEST(GradientTest, EachDropoutRateActsInTrainingOnly) {
  const Problem plain = BertProblem(TinyBert(0));
  const Tally expected = Trainer(plain).Train(kSamples);
  for (float BertConfig::* rate :
       {&BertConfig::hidden_dropout_prob, &BertConfig::attention_probs_dropout_prob,
        &BertConfig::classifier_dropout}) {
    BertConfig config = TinyBert(0);
    config.*rate = 0.2F;
    const Problem problem = BertProblem(config);
    Trainer trainer(problem);
    EXPECT_NE(trainer.Train(kSamples), expected);
    EXPECT_EQ(trainer.Evaluate(kSamples), expected);
  }
}

// With the second convolution's weights at zero, feature f is the bias of channel f / area.
TEST(GradientTest, ConvnetFlattensChannelsFirst) {
  constexpr int kArea = 2 * 3;
  const Problem problem = ConvnetProblem({.height = 20, .width = 24});
  const std::vector<Parameter>& tensors = problem.model->parameters().tensors();
  const Parameter& bias = tensors[3];
  const Parameter& dense = tensors[4];
  Trainer trainer(problem);
  std::ranges::fill(trainer.weights(), 0);
  for (int c = 0; c < bias.size; ++c) trainer.weights()[bias.offset + c] = static_cast<float>(c);
  trainer.Train({0});
  const std::vector<float> gradient = trainer.gradient();
  ASSERT_EQ(dense.shape[1], bias.size * kArea);
  for (int f = 0; f < dense.shape[1]; ++f) {
    const int channel = f / kArea;
    EXPECT_NEAR(gradient[dense.offset + f], (1.0 / RandomDataset::kClasses - 1) * channel, 1e-4);
  }
}

}  // namespace
}  // namespace shoal
