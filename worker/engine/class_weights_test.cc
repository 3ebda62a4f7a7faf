#include "worker/engine/class_weights.h"

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/engine/engine.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

using ::testing::Each;

std::vector<int64_t> ClassCountsOf(const Problem& problem, const std::vector<int32_t>& samples) {
  std::vector<int64_t> counts(RandomDataset::kClasses);
  Batch scratch;
  EXPECT_EQ(CountClasses(problem.data, samples, scratch, absl::MakeSpan(counts)), absl::OkStatus());
  return counts;
}

TEST(ClassWeightsTest, AStepsLossIsTheWeightedMeanOfItsTargetsLosses) {
  std::mt19937 random(1);
  const std::vector<int32_t> samples = Samples(70);
  for (const BertHead head : {BertHead::kClassification, BertHead::kTokens}) {
    const Problem problem = BertProblem(TinyBert(0), head);
    std::vector<double> weights(RandomDataset::kClasses);
    for (double& weight : weights) weight = std::lognormal_distribution<double>(0, 3)(random);
    Trainer trainer(problem, MakeSeparateDevices(2, 1 << 20), {.class_weights = weights});
    trainer.Evaluate(samples);
    const std::vector<int32_t> labels = problem.data.BatchOf(samples).labels;
    double loss = 0;
    double total_weight = 0;
    for (size_t target = 0; target < labels.size(); ++target) {
      loss += weights[labels[target]] * trainer.outputs().losses[target];
      total_weight += weights[labels[target]];
    }
    const std::vector<int64_t> counts = ClassCountsOf(problem, samples);
    const Tally tally = trainer.Train(samples, 1, {.samples = 70, .class_counts = counts});
    EXPECT_NEAR(tally.mean_loss(), loss / total_weight, 1e-5);
  }
}

TEST(ClassWeightsTest, DeterministicLeasesAddUpToTheSameBits) {
  const Problem problem = BertProblem(TinyBert(0.2F), BertHead::kTokens);
  const std::vector<double> weights = {0.3, 7, 0};
  const std::vector<int32_t> samples = Samples(14);
  const std::vector<int64_t> counts = ClassCountsOf(problem, samples);
  const auto train = [&](int threads, const std::vector<int>& leases) {
    Trainer trainer(problem, cpu::MakeDeterministicDeviceGroup(threads, 4),
                    {.micro_batch_size = 4,
                     .deterministic = true,
                     .label_smoothing = 0.1F,
                     .class_weights = weights});
    return trainer.TrainInLeases(samples, leases, counts);
  };
  EXPECT_TRUE(train(1, {14}) == train(3, {4, 8, 2}));
}

TEST(ClassWeightsTest, AStepThatWeighsNothingHasNoTargets) {
  const Problem problem = BertProblem(TinyBert(0));
  const std::vector<int32_t> samples = Samples(1);
  const std::vector<int64_t> counts = ClassCountsOf(problem, samples);
  std::vector<double> weights(RandomDataset::kClasses, 1);
  weights[problem.data.BatchOf(samples).labels[0]] = 0;
  Trainer trainer(problem, cpu::MakeDeviceGroup(1),
                  {.label_smoothing = 0.1F, .class_weights = weights});
  EXPECT_EQ(trainer.Train(samples, 1, {.samples = 1, .class_counts = counts}), Tally());
  EXPECT_THAT(trainer.gradient(), Each(0));
}

TEST(ClassWeightsTest, OnlyAHeavyTargetLowersTheLossScale) {
  StepWeights step;
  step.Update({1, 1e6}, {4000, 0});
  EXPECT_EQ(step.SafeLossScale(1024, 0), 1024);
  EXPECT_EQ(step.SafeLossScale(65536, 0), 65536);
  EXPECT_EQ(step.SafeLossScale(1024, 0.1F), 0.25);
  step.Update({1, 1e6}, {3999, 1});
  EXPECT_EQ(step.SafeLossScale(1024, 0), 4);
}

}  // namespace
}  // namespace shoal
