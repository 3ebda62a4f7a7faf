#include "worker/engine/engine.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr size_t kPlenty = size_t{1} << 30;

void ExpectSameTally(const Tally& actual, const Tally& expected) {
  EXPECT_NEAR(actual.loss_sum, expected.loss_sum, 1e-6 * expected.loss_sum);
  EXPECT_EQ(actual.count, expected.count);
}

void ExpectSameOutputs(const Outputs& actual, const Outputs& expected) {
  EXPECT_LT(RelativeDistance(actual.losses, expected.losses), 1e-5);
  EXPECT_LT(RelativeDistance(actual.second_losses, expected.second_losses), 1e-5);
  EXPECT_LT(RelativeDistance(actual.logits, expected.logits), 1e-5);
  EXPECT_EQ(actual.choices, expected.choices);
}

void ExpectGroupingChangesNothing(const Problem& problem, int count) {
  const std::vector<int32_t> samples = Samples(count);
  Trainer whole(problem, MakeSeparateDevices(1, kPlenty));
  const Tally trained = whole.Train(samples);
  const Tally evaluated = whole.Evaluate(samples);
  const RoundTotals step = problem.data.TotalsOf(samples);
  EXPECT_EQ(trained.count, step.targets);
  const auto expect_same = [&](std::unique_ptr<DeviceGroup> devices, std::optional<int64_t> size) {
    SCOPED_TRACE(testing::Message() << devices->size() << " devices, size " << size.value_or(0));
    Trainer trainer(problem, std::move(devices), {.micro_batch_size = size});
    // An earlier lease must leave no trace.
    trainer.Train({1, 2, 3}, 0);
    ExpectSameTally(trainer.Train(samples), trained);
    ExpectSameTally(trainer.Evaluate(samples), evaluated);
    ExpectSameOutputs(trainer.outputs(), whole.outputs());
    EXPECT_LT(RelativeDistance(trainer.gradient(), whole.gradient()), 1e-5);
  };
  expect_same(cpu::MakeDeviceGroup(3), std::nullopt);
  expect_same(cpu::MakeDeviceGroup(1), 1);
  expect_same(MakeSeparateDevices(3, kPlenty), 2);
  expect_same(MakeSeparateDevices(2, problem.model->WorkspaceBytes(3, 14, {})), std::nullopt);
  expect_same(MakeSeparateDevices(16, 0), std::nullopt);

  // Nor does the division of a step into leases.
  Trainer parts(problem);
  Tally sum = parts.Train(absl::MakeSpan(samples).subspan(4), 1, step);
  std::vector<float> gradient = parts.gradient();
  sum += parts.Train(absl::MakeSpan(samples).first(4), 1, step);
  std::ranges::transform(gradient, parts.gradient(), gradient.begin(), std::plus());
  ExpectSameTally(sum, trained);
  EXPECT_LT(RelativeDistance(gradient, whole.gradient()), 1e-5);
}

TEST(EngineTest, GroupingChangesNothingForBertWithDropout) {
  for (const BertHead head : kAllHeads) {
    SCOPED_TRACE(static_cast<int>(head));
    ExpectGroupingChangesNothing(BertProblem(TinyBert(0.2F), head), 13);
  }
}

TEST(EngineTest, GroupingChangesNothingForThousandsOfTokens) {
  ExpectGroupingChangesNothing(BertProblem(TinyBert(0.2F)), 901);
  ExpectGroupingChangesNothing(BertProblem(TinyBert(0.2F), BertHead::kPretraining), 901);
}

TEST(EngineTest, GroupingChangesNothingForTheConvnet) {
  ExpectGroupingChangesNothing(ConvnetProblem({}), 13);
}

TEST(EngineTest, RecomputingSavesMemoryAndChangesNoBit) {
  for (const BertHead head : kAllHeads) {
    const Problem problem = BertProblem(TinyBert(0.2F), head);
    Trainer keeping(problem, cpu::MakeDeviceGroup(1));
    Trainer recomputing(problem, cpu::MakeDeviceGroup(1), {.recompute = true});
    EXPECT_EQ(recomputing.Train(Samples(9)), keeping.Train(Samples(9)));
    EXPECT_EQ(recomputing.gradient(), keeping.gradient());
  }
  const auto base = MakeBert({}, BertHead::kClassification, 2);
  EXPECT_LT(base->WorkspaceBytes(32, 4096, {.recompute = true}),
            base->WorkspaceBytes(32, 4096, {}) / 4);
}

TEST(EngineTest, DropoutFollowsSeedAndStep) {
  const Problem problem = BertProblem(TinyBert(0.2F));
  const auto train = [&](uint64_t seed, int64_t step) {
    Trainer trainer(problem, cpu::MakeDeviceGroup(1), {.seed = seed});
    trainer.Train(Samples(4), step);
    return trainer.gradient();
  };
  EXPECT_EQ(train(1, 5), train(1, 5));
  EXPECT_NE(train(1, 5), train(2, 5));
  EXPECT_NE(train(1, 5), train(1, 6));
}

TEST(EngineTest, ReadsTheSamplesOfTheGivenEpoch) {
  const Problem problem = BertProblem(TinyBert(0), BertHead::kMaskedLm);
  const std::unique_ptr<DeviceGroup> devices = cpu::MakeDeviceGroup(1);
  const auto engine = Engine::Create(*problem.model, *devices, {}).value();
  problem.model->InitializeWeights(1, engine->weights());
  ASSERT_GT(problem.data.Targets(0, 7), problem.data.Targets(0, 0));
  EXPECT_EQ(engine->Train(problem.data, {0}, 1, /*epoch=*/7, {1}).value().count,
            problem.data.Targets(0, 7));
  EXPECT_EQ(engine->Evaluate(problem.data, {0}, {}, {1}).value().count, problem.data.Targets(0, 0));
}

TEST(EngineTest, OutputsAreThoseOfTheLastEvaluation) {
  const Problem problem = ConvnetProblem({});
  Trainer trainer(problem, MakeSeparateDevices(2, kPlenty), {.micro_batch_size = 1});
  trainer.Evaluate(Samples(6));
  trainer.Evaluate(Samples(2));
  const Outputs outputs = trainer.outputs();
  EXPECT_EQ(outputs.losses.size(), 2);
  EXPECT_EQ(outputs.logits.size(), 2 * RandomDataset::kClasses);
  trainer.Train({1, 2, 3});
  ExpectSameOutputs(trainer.outputs(), outputs);
  EXPECT_EQ(trainer.Evaluate({}), Tally());
  ExpectSameOutputs(trainer.outputs(), {});
}

// Asks for `bytes_per_sample`, and notes what it is given.
class WatchedModel final : public Model {
 public:
  explicit WatchedModel(size_t bytes_per_sample) : bytes_per_sample_(bytes_per_sample) {
    parameters_.Add("weight", {1}, true);
  }

  void InitializeWeights(uint64_t /*seed*/, absl::Span<float> weights) const override {
    weights[0] = 0;
  }
  size_t WorkspaceBytes(int samples, int /*tokens*/, Storage /*storage*/) const override {
    return samples * bytes_per_sample_;
  }
  void Run(const Batch& batch, const Pass& pass, Outputs& /*outputs*/) const override {
    sizes.push_back(batch.size());
    auto* const workspace = reinterpret_cast<float*>(pass.workspace);
    first_floats.push_back(workspace[0]);
    pass.device->Zero(workspace, WorkspaceBytes(batch.size(), 0, {}) / sizeof(float));
    workspace[0] = static_cast<float>(sizes.size());
  }

  mutable std::vector<int> sizes;
  mutable std::vector<float> first_floats;  // Each pass leaves its number there.

 private:
  size_t bytes_per_sample_;
};

TEST(EngineTest, CutsByTheGivenSizeOrElseByMemory) {
  const RandomDataset data(1, 0);
  const auto sizes = [&](std::optional<int64_t> size) {
    const WatchedModel model(1000);
    const std::unique_ptr<DeviceGroup> devices = MakeSeparateDevices(1, 3500);
    const auto engine = Engine::Create(model, *devices, {.micro_batch_size = size}).value();
    EXPECT_TRUE(engine->Train(data, Samples(7), 0, 0, {7}).ok());
    return model.sizes;
  };
  EXPECT_THAT(sizes(5), ElementsAre(5, 2));
  EXPECT_THAT(sizes(std::nullopt), ElementsAre(3, 3, 1));
}

TEST(EngineTest, KeepsItsWorkspaceForSimilarLeases) {
  const WatchedModel model(1000);
  const std::unique_ptr<DeviceGroup> devices = cpu::MakeDeviceGroup(1);
  const auto engine = Engine::Create(model, *devices, {}).value();
  for (const int count : {20, 3, 22, 500}) {
    ASSERT_TRUE(engine->Train(RandomDataset(1, 0), Samples(count), 0, 0, {count}).ok());
  }
  EXPECT_EQ(model.first_floats[1], 1);
  EXPECT_EQ(model.first_floats[2], 2);
}

TEST(EngineTest, OutOfMemoryNamesTheSetting) {
  const WatchedModel model(size_t{1} << 55);
  const std::unique_ptr<DeviceGroup> devices = cpu::MakeDeviceGroup(1);
  const auto engine = Engine::Create(model, *devices, {.micro_batch_size = 8}).value();
  const absl::Status status = engine->Train(RandomDataset(1, 0), Samples(9), 0, 0, {9}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(status.message(), HasSubstr("8 samples"));
  EXPECT_THAT(status.message(), HasSubstr("set a lower train.micro_batch_size"));
}

TEST(EngineTest, RefusesAMicroBatchOfNothing) {
  const WatchedModel model(1000);
  const std::unique_ptr<DeviceGroup> devices = cpu::MakeDeviceGroup(1);
  EXPECT_TRUE(
      absl::IsInvalidArgument(Engine::Create(model, *devices, {.micro_batch_size = 0}).status()));
}

TEST(EngineTest, ReportsTheFailureOfAnyDevice) {
  const WatchedModel model(1000);
  const std::unique_ptr<DeviceGroup> devices = MakeSeparateDevices(2, kPlenty);
  const auto engine = Engine::Create(model, *devices, {}).value();
  // A kernel larger than its image.
  devices->device(1).ConvolutionForward({{1, 2, 2, 1}, 1, 5}, nullptr, {}, nullptr);
  EXPECT_FALSE(engine->Train(RandomDataset(1, 0), Samples(1), 0, 0, {1}).ok());
  EXPECT_FALSE(engine->Evaluate(RandomDataset(1, 0), Samples(1), {}, {1}).ok());
}

}  // namespace
}  // namespace shoal
