// What each of BERT's heads gives. gradient_test.cc ties their gradients to these losses.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

constexpr int kClasses = RandomDataset::kClasses;
constexpr int kCount = 7;

// Returns the loss of `count` logits that lie `stride` apart.
double CrossEntropy(const float* logits, int count, int label, int stride = 1) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += std::exp(double{logits[i * stride]});
  return std::log(sum) - logits[label * stride];
}

double Sum(const std::vector<float>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

struct Evaluation {
  explicit Evaluation(BertHead head)
      : problem(BertProblem(TinyBert(0.2F), head)),
        batch(problem.data.BatchOf(Samples(kCount))),
        trainer(problem),
        tally(trainer.Evaluate(batch.samples)),
        outputs(trainer.outputs()) {}

  absl::Span<float> Tensor(std::string_view name) {
    const Parameter& tensor =
        *std::ranges::find(problem.model->parameters().tensors(), name, &Parameter::name);
    return trainer.weights().subspan(tensor.offset, tensor.size);
  }

  Problem problem;
  Batch batch;
  Trainer trainer;
  Tally tally;
  const Outputs& outputs;
};

TEST(HeadsTest, ClassesAndTagsHaveACrossEntropyForEachTarget) {
  for (const BertHead head : {BertHead::kClassification, BertHead::kTokens}) {
    const Evaluation e(head);
    ASSERT_EQ(e.tally.count, std::ssize(e.batch.labels));
    ASSERT_EQ(std::ssize(e.outputs.logits), e.tally.count * kClasses);
    for (int i = 0; i < e.tally.count; ++i) {
      EXPECT_NEAR(e.outputs.losses[i],
                  CrossEntropy(&e.outputs.logits[i * kClasses], kClasses, e.batch.labels[i]), 1e-5);
    }
    EXPECT_DOUBLE_EQ(e.tally.loss_sum, Sum(e.outputs.losses));
  }
}

TEST(HeadsTest, MultiLabelTakesTheMeanOverTheClasses) {
  const Evaluation e(BertHead::kMultiLabel);
  ASSERT_EQ(e.tally.count, kCount);
  ASSERT_EQ(e.outputs.logits.size(), e.batch.values.size());
  double sum = 0;
  for (size_t i = 0; i < e.batch.values.size(); ++i) {
    const double probability = 1 / (1 + std::exp(-double{e.outputs.logits[i]}));
    sum -= std::log(e.batch.values[i] == 1 ? probability : 1 - probability);
  }
  EXPECT_NEAR(e.tally.loss_sum, sum / kClasses, 1e-5);
}

TEST(HeadsTest, RegressionTakesTheSquaredError) {
  const Evaluation e(BertHead::kRegression);
  ASSERT_EQ(e.outputs.logits.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    EXPECT_NEAR(e.outputs.losses[i], std::pow(e.outputs.logits[i] - e.batch.values[i], 2), 1e-5);
  }
}

TEST(HeadsTest, ASpanTakesTheMeanOfItsEndsOverItsOwnTokens) {
  const Evaluation e(BertHead::kSpans);
  ASSERT_EQ(e.tally.count, kCount);
  ASSERT_EQ(e.outputs.logits.size(), 2 * e.batch.token_ids.size());
  for (int i = 0; i < kCount; ++i) {
    const float* const logits = &e.outputs.logits[2 * e.batch.offsets[i]];
    const int length = e.batch.offsets[i + 1] - e.batch.offsets[i];
    const double start = CrossEntropy(logits, length, e.batch.labels[2 * i], 2);
    const double end = CrossEntropy(logits + 1, length, e.batch.labels[2 * i + 1], 2);
    EXPECT_NEAR(e.outputs.losses[i], (start + end) / 2, 1e-5);
  }
}

// With the last normalisation's weight at zero, its bias is what the decoder gets at every target.
TEST(HeadsTest, TheDecoderIsTheWordEmbeddingsWithABias) {
  Evaluation e(BertHead::kMaskedLm);
  std::ranges::fill(e.Tensor("cls.predictions.transform.LayerNorm.weight"), 0);
  const auto x = e.Tensor("cls.predictions.transform.LayerNorm.bias");
  const auto words = e.Tensor("bert.embeddings.word_embeddings.weight");
  std::vector<float> logits(RandomDataset::kVocabulary);
  for (size_t i = 0; i < logits.size(); ++i) {
    logits[i] = std::inner_product(x.begin(), x.end(), &words[i * x.size()],
                                   e.Tensor("cls.predictions.bias")[i]);
  }
  ASSERT_EQ(e.trainer.Evaluate(e.batch.samples).count, std::ssize(e.batch.labels));
  ASSERT_GT(e.batch.labels.size(), x.size()) << "the rows should take several blocks";
  EXPECT_TRUE(e.outputs.logits.empty());
  for (size_t i = 0; i < e.batch.labels.size(); ++i) {
    EXPECT_NEAR(e.outputs.losses[i],
                CrossEntropy(logits.data(), RandomDataset::kVocabulary, e.batch.labels[i]), 1e-5);
    EXPECT_EQ(e.outputs.choices.at(i), std::ranges::max_element(logits) - logits.begin());
  }
}

TEST(HeadsTest, PretrainingAddsTheMeansOfItsTwoLosses) {
  Evaluation e(BertHead::kPretraining);
  EXPECT_LT(RelativeDistance(e.outputs.losses, Evaluation(BertHead::kMaskedLm).outputs.losses),
            1e-6);
  ASSERT_EQ(e.outputs.logits.size(), 2 * kCount);
  for (int i = 0; i < kCount; ++i) {
    EXPECT_NEAR(e.outputs.second_losses.at(i),
                CrossEntropy(&e.outputs.logits[2 * i], 2, e.batch.next_sentence[i]), 1e-5);
  }
  const double masked = Sum(e.outputs.losses);
  const double next = Sum(e.outputs.second_losses);
  EXPECT_NEAR(e.tally.mean_loss(),
              masked / static_cast<double>(e.batch.labels.size()) + next / kCount, 1e-12);
  EXPECT_DOUBLE_EQ(
      e.trainer.Evaluate(e.batch.samples, {}, {.samples = 100, .targets = 250}).loss_sum,
      masked + 2.5 * next);
}

TEST(HeadsTest, OnlyClassifiersHaveDropoutOfTheirOwn) {
  BertConfig config = TinyBert(0);
  config.classifier_dropout = 0.2F;
  for (const BertHead head : kAllHeads) {
    const Problem problem = BertProblem(config, head);
    Trainer trainer(problem);
    const bool has_none =
        head == BertHead::kSpans || head == BertHead::kMaskedLm || head == BertHead::kPretraining;
    EXPECT_EQ(trainer.Train(Samples(kCount)) == trainer.Evaluate(Samples(kCount)), has_none)
        << static_cast<int>(head);
  }
}

}  // namespace
}  // namespace shoal
