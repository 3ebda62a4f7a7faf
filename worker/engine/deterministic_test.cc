#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "common/tensors/fixed_point.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/engine/engine.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

constexpr int kSize = 16;
constexpr int kStepSize = 4 * kSize + 5;
constexpr Engine::Options kOptions = {.seed = 7, .micro_batch_size = kSize, .deterministic = true};

// Both are large enough for oneDNN to share their products among threads.
Problem LargeBert(BertHead head = BertHead::kClassification) {
  return BertProblem({.vocab_size = RandomDataset::kVocabulary,
                      .hidden_size = 96,
                      .num_hidden_layers = 2,
                      .num_attention_heads = 3,
                      .intermediate_size = 250,
                      .max_position_embeddings = 63,
                      .hidden_dropout_prob = 0.1F,
                      .attention_probs_dropout_prob = 0.1F,
                      .initializer_range = 0.1F},
                     head);
}
Problem LargeConvnet() { return ConvnetProblem({.height = 28, .width = 27, .channels = 3}); }

void ExpectEqualBits(const Problem& problem) {
  const std::vector<int32_t> samples = Samples(kStepSize);
  Trainer reference(problem, cpu::MakeDeterministicDeviceGroup(1, 5), kOptions);
  const SummedLeases expected = reference.TrainInLeases(samples, {kStepSize});
  const Tally evaluated = reference.Evaluate(samples);
  for (const int threads : {1, 2, 3}) {
    Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(threads, 5), kOptions);
    // An earlier lease must leave no trace.
    trainer.Train({1, 2, 3}, 9);
    for (const std::vector<int>& leases :
         {std::vector{kStepSize}, {16, 53}, {48, 16, 5}, {16, 16, 16, 16, 5}}) {
      EXPECT_TRUE(trainer.TrainInLeases(samples, leases) == expected)
          << threads << " threads, " << leases.size() << " leases";
    }
    EXPECT_EQ(trainer.Evaluate(samples), evaluated);
  }
}

TEST(DeterministicTest, BertIgnoresThreadsAndLeases) { ExpectEqualBits(LargeBert()); }
TEST(DeterministicTest, PretrainingIgnoresThreadsAndLeases) {
  ExpectEqualBits(LargeBert(BertHead::kPretraining));
}
TEST(DeterministicTest, EveryHeadIgnoresThreadsAndLeases) {
  for (const BertHead head : kAllHeads) ExpectEqualBits(BertProblem(TinyBert(0.2F), head));
}
TEST(DeterministicTest, ConvnetIgnoresThreadsAndLeases) { ExpectEqualBits(LargeConvnet()); }

TEST(DeterministicTest, ARunIsEvaluatedAsIfItWereAlone) {
  const Problem problem = LargeBert(BertHead::kPretraining);
  const std::vector<int32_t> samples = Samples(kStepSize);
  const RoundTotals totals = problem.data.TotalsOf(samples);
  const std::vector<int64_t> runs = {3, 2 * kSize + 1, 1, 2 * kSize};
  Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(2, 5), kOptions);
  Tally tally;
  std::vector<float> logits;
  int64_t first = 0;
  for (const int64_t run : runs) {
    tally += trainer.Evaluate(absl::MakeSpan(samples).subspan(first, run), {}, totals);
    logits.insert(logits.end(), trainer.outputs().logits.begin(), trainer.outputs().logits.end());
    first += run;
  }
  EXPECT_EQ(trainer.Evaluate(samples, runs), tally);
  EXPECT_EQ(trainer.outputs().logits, logits);
}

TEST(DeterministicTest, AgreesWithTheDefaultModeToRounding) {
  const std::vector<int32_t> samples = Samples(kStepSize);
  for (const Problem& problem : {LargeBert(), LargeConvnet()}) {
    Trainer exact(problem, cpu::MakeDeterministicDeviceGroup(2, 5), kOptions);
    const SummedLeases sum = exact.TrainInLeases(samples, {kStepSize});
    Trainer plain(problem, cpu::MakeDeviceGroup(2), {.seed = kOptions.seed});
    const Tally tally = plain.Train(samples);
    EXPECT_NEAR(sum.tally.loss_sum, tally.loss_sum, 1e-6 * tally.loss_sum);
    EXPECT_EQ(sum.tally.count, tally.count);
    const std::vector<float> gradient = plain.gradient();
    double distance = 0;
    double norm = 0;
    for (size_t i = 0; i < gradient.size(); ++i) {
      distance += std::pow(FromFixedPoint(sum.gradient[i]) - gradient[i], 2);
      norm += std::pow(gradient[i], 2);
    }
    EXPECT_LT(std::sqrt(distance / norm), 1e-5);
  }
}

// Every micro-batch's gradient is the weights, and every sample's loss is `loss` times its index.
class EchoModel final : public Model {
 public:
  static constexpr int kWeights = 21;

  explicit EchoModel(float loss) : loss_(loss) { parameters_.Add("weight", {kWeights}, true); }

  void InitializeWeights(uint64_t /*seed*/, absl::Span<float> weights) const override {
    std::ranges::fill(weights, 0);
  }
  size_t WorkspaceBytes(int samples, int /*tokens*/, Storage /*storage*/) const override {
    return samples * sizeof(float);
  }
  void Run(const Batch& batch, const Pass& pass, Outputs& outputs) const override {
    for (const int32_t sample : batch.samples) {
      outputs.losses.push_back(loss_ * static_cast<float>(sample));
    }
    for (int i = 0; i < kWeights; ++i) pass.gradient[i] += pass.weights[i];
  }

 private:
  float loss_;
};

Problem EchoProblem(float loss = 0x1.8p-25F) {
  return {std::make_unique<EchoModel>(loss), RandomDataset(1, 0)};
}

TEST(DeterministicTest, RoundsEachMicroBatchToTheNearestUnit) {
  const Problem problem = EchoProblem();
  Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(2, 3),
                  {.micro_batch_size = 3, .deterministic = true});
  const std::vector<float> units = {0.4F, 0.6F, -0.6F, 0.5F, 1.5F, -2.5F, 0x1p50F};
  for (size_t i = 0; i < units.size(); ++i) {
    trainer.weights()[i] = units[i] / kFixedPointUnitsPerOne;
  }
  SummedLeases sum = trainer.TrainInLeases(std::vector<int32_t>(7, 1), {7});
  sum.gradient.resize(units.size());
  EXPECT_THAT(sum.gradient, testing::ElementsAre(0, 3, -3, 0, 6, -6, int64_t{3} << 50));
  // 2.25, 2.25 and 0.75 units.
  EXPECT_EQ(sum.tally.loss_sum, 5 * 0x1p-24);
}

TEST(DeterministicTest, HugeLossesStillAddUpExactly) {
  // Each micro-batch's losses lie 2^30 apart, so that their own sum takes nearly all of a double.
  const Problem problem = EchoProblem(0.7F);
  std::vector<int32_t> samples(200, 1);
  for (size_t i = 0; i < samples.size(); i += 2) samples[i] = 1 << 30;
  Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(1, 1),
                  {.micro_batch_size = 2, .deterministic = true});
  const Tally expected = trainer.TrainInLeases(samples, {200}).tally;
  EXPECT_NEAR(expected.loss_sum / (100 * 0x1p30), 0.7, 1e-7);
  EXPECT_EQ(trainer.TrainInLeases(samples, {2, 64, 14, 120}).tally, expected);
}

TEST(DeterministicTest, AGradientBeyondTheWholeStepsLimitGivesANanLoss) {
  const Problem problem = EchoProblem();
  Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(2, 5), kOptions);
  const std::vector<int32_t> samples = Samples(kStepSize);
  const float limit = FixedPointLimit(5);
  for (const int place : {0, EchoModel::kWeights - 1}) {
    for (const float value : {limit, -limit, 1e30F, std::numeric_limits<float>::infinity(),
                              std::numeric_limits<float>::quiet_NaN()}) {
      trainer.weights()[place] = value;
      EXPECT_TRUE(std::isnan(trainer.TrainInLeases(samples, {kSize}).tally.loss_sum)) << value;
    }
    const float largest = std::nextafter(limit, 0.0F);
    trainer.weights()[place] = largest;
    const SummedLeases sum = trainer.TrainInLeases(samples, {kStepSize});
    EXPECT_TRUE(std::isfinite(sum.tally.loss_sum));
    EXPECT_EQ(sum.gradient[place], 5 * std::llrint(largest * kFixedPointUnitsPerOne));
  }
}

TEST(DeterministicTest, KeepsNoMoreGradientsThanThreadsOrMicroBatches) {
  EXPECT_EQ(cpu::MakeDeterministicDeviceGroup(64, 4)->size(), 4);
  EXPECT_EQ(cpu::MakeDeterministicDeviceGroup(2, 4)->size(), 2);
}

}  // namespace
}  // namespace shoal
