// train.deterministic on one GPU and on several.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "common/tensors/fixed_point.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/conformance/self_check.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

constexpr Engine::Options kOptions = {.seed = 7, .micro_batch_size = 2, .deterministic = true};
constexpr int32_t kSamples[] = {40, 7, 19, 3, 88, 61, 25};

class DeterministicTest : public testing::Test {
  const emulator::ScopedVariable gpus_ = emulator::WithGpus(3);
};

void ExpectEqualBits(const Problem& problem, Precision precision = Precision::kFp32) {
  const SummedLeases expected =
      Trainer(problem, cuda::MakeDeviceGroup({0}, precision).value(), kOptions)
          .TrainInLeases(kSamples, {7});
  const auto order = emulator::WithOrder("reverse");
  for (const std::vector<int>& ordinals : {std::vector{1}, {2, 0}, {0, 1, 2}}) {
    Trainer trainer(problem, cuda::MakeDeviceGroup(ordinals, precision).value(), kOptions);
    EXPECT_TRUE(trainer.TrainInLeases(kSamples, {7}) == expected) << ordinals.size() << " GPUs";
    EXPECT_TRUE(trainer.TrainInLeases(kSamples, {2, 5}) == expected) << ordinals.size() << " GPUs";
  }
  if (precision != Precision::kFp32) return;

  Trainer plain(problem, cuda::MakeDeviceGroup({0, 1}).value(), {.seed = kOptions.seed});
  const Tally tally = plain.Train(kSamples);
  EXPECT_NEAR(expected.tally.loss_sum, tally.loss_sum, 1e-6 * tally.loss_sum);
  std::vector<float> gradient(expected.gradient.size());
  std::ranges::transform(expected.gradient, gradient.begin(), FromFixedPoint);
  EXPECT_EQ(
      conformance::CompareValues(plain.gradient(), gradient, conformance::kComparisonTolerance),
      absl::OkStatus());
}

TEST_F(DeterministicTest, BertIgnoresGpusAndLeases) {
  ExpectEqualBits(BertProblem(TinyBert(0.2F)));
}

TEST_F(DeterministicTest, FusedAttentionIgnoresGpusAndLeases) {
  BertConfig config = TinyBert(0.2F);
  config.hidden_size = 32;
  config.num_attention_heads = 1;
  config.num_hidden_layers = 1;
  ExpectEqualBits(BertProblem(config, BertHead::kMaskedLm), Precision::kBf16);
  ExpectEqualBits(BertProblem(config), Precision::kFp16);
}

// The sums, in integers and in floats, then begin and end within the flat space.
TEST_F(DeterministicTest, PretrainingWithFrozenTensorsIgnoresGpusAndLeases) {
  BertConfig config = TinyBert(0.2F);
  config.num_hidden_layers = 1;
  const Problem problem = BertProblem(config, BertHead::kPretraining);
  const size_t last = problem.model->parameters().tensors().size() - 1;
  for (size_t i = 0; i <= last; ++i) {
    if (i < 6 || i % 4 == 3 || i == last) problem.model->Freeze(i);
  }
  ExpectEqualBits(problem);
}

TEST_F(DeterministicTest, ConvnetIgnoresGpusAndLeases) {
  ExpectEqualBits(ConvnetProblem({.height = 16, .width = 17, .channels = 1}));
}

TEST_F(DeterministicTest, OverflowAndNanGiveANanLoss) {
  const Problem problem = BertProblem(TinyBert(0));
  Trainer trainer(problem, cuda::MakeDeviceGroup({0, 1}).value(), kOptions);
  const auto& tensors = problem.model->parameters().tensors();
  const auto classifier = std::ranges::find(tensors, "classifier.weight", &Parameter::name);
  ASSERT_NE(classifier, tensors.end());
  float& weight = trainer.weights()[classifier->offset];
  weight = 1e12F;
  EXPECT_TRUE(std::isfinite(trainer.Evaluate(kSamples).loss_sum));
  EXPECT_TRUE(std::isnan(trainer.Train(kSamples).loss_sum));
  weight = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(std::isnan(trainer.Train(kSamples).loss_sum));
  weight = 0;
  EXPECT_TRUE(std::isfinite(trainer.Train(kSamples).loss_sum));
}

TEST_F(DeterministicTest, TheCheckAtStartPassesUnlessNcclAddsWrongly) {
  EXPECT_EQ(conformance::CheckFixedPointSum(*cuda::MakeDeviceGroup({1}).value()), absl::OkStatus());
  const auto group = cuda::MakeDeviceGroup({0, 1, 2}).value();
  EXPECT_EQ(conformance::CheckFixedPointSum(*group), absl::OkStatus());
  const auto fault = emulator::WithFault(emulator::kNcclWrongSum);
  EXPECT_THAT(conformance::CheckFixedPointSum(*group).message(),
              testing::HasSubstr("fixed-point sum"));
}

}  // namespace
}  // namespace shoal
