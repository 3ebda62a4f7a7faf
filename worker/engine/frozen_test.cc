#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

using IsFrozen = std::function<bool(size_t tensor)>;

Problem Frozen(Problem problem, const IsFrozen& is_frozen) {
  for (size_t i = 0; i < problem.model->parameters().tensors().size(); ++i) {
    if (is_frozen(i)) problem.model->Freeze(i);
  }
  return problem;
}

template <typename T>
std::vector<T> ZeroAtFrozen(std::vector<T> gradient, const Model& model) {
  for (const Parameter& tensor : model.parameters().tensors()) {
    if (tensor.frozen) std::fill_n(gradient.begin() + tensor.offset, tensor.size, 0);
  }
  return gradient;
}

// Returns the gradient of one pass, with no engine to hide what it writes at frozen tensors.
std::vector<float> GradientOfPass(const Problem& problem, absl::Span<const float> weights) {
  const Batch batch = problem.data.BatchOf(Samples(5));
  const std::unique_ptr<Device> device = cpu::MakeDevice(1);
  const size_t bytes = problem.model->WorkspaceBytes(batch.size(), batch.offsets.back(), {});
  const DeviceMemory workspace = device->Allocate(bytes).value();
  std::fill_n(workspace.get(), bytes, std::byte{0xFF});  // NaN.
  std::vector<float> gradient(weights.size());
  Outputs outputs;
  problem.model->Run(batch, {device.get(), weights.data(), gradient.data(), workspace.get()},
                     outputs);
  EXPECT_EQ(device->Synchronize(), absl::OkStatus());
  EXPECT_TRUE(outputs.logits.empty() && outputs.choices.empty());
  return gradient;
}

void ExpectFreezingChangesNoOtherGradient(const std::function<Problem()>& make) {
  const Problem plain = make();
  Trainer trainer(plain);
  const std::vector<float> expected = GradientOfPass(plain, trainer.weights());
  const auto is_same = [&](const IsFrozen& is_frozen) {
    const Problem problem = Frozen(make(), is_frozen);
    return GradientOfPass(problem, trainer.weights()) == ZeroAtFrozen(expected, *problem.model);
  };
  const std::vector<Parameter>& tensors = plain.model->parameters().tensors();
  std::mt19937 generator(1);
  for (size_t k = 0; k < tensors.size(); ++k) {
    EXPECT_TRUE(is_same([&](size_t i) { return i < k; })) << "from " << tensors[k].name;
    EXPECT_TRUE(is_same([&](size_t i) { return i != k; })) << "only " << tensors[k].name;
    EXPECT_TRUE(is_same([&](size_t i) { return i < k || generator() % 2 == 0; }))
        << "some from " << tensors[k].name;
  }
}

TEST(FrozenTest, ChangesNoOtherGradientOfBert) {
  BertConfig config = TinyBert(0.2F);
  config.num_hidden_layers = 4;  // Three frozen layers then share two slots.
  for (const BertHead head : kAllHeads) {
    SCOPED_TRACE(static_cast<int>(head));
    ExpectFreezingChangesNoOtherGradient([&] { return BertProblem(config, head); });
  }
}

TEST(FrozenTest, ChangesNoOtherGradientOfTheConvnet) {
  ExpectFreezingChangesNoOtherGradient([] { return ConvnetProblem({}); });
}

// The separate devices' gradients start as NaN.
TEST(FrozenTest, TheEngineSumsOnlyWhatTrains) {
  const auto make = [] { return BertProblem(TinyBert(0.2F), BertHead::kPretraining); };
  const Problem plain = make();
  // The lowest that trains is the first layer's key, whose product also serves the frozen query.
  const Problem frozen = Frozen(make(), [](size_t i) { return i < 6 || i % 4 == 3 || i > 55; });
  const std::vector<int32_t> samples = Samples(7);
  for (const bool deterministic : {false, true}) {
    const Engine::Options options = {.micro_batch_size = 2, .deterministic = deterministic};
    Trainer expected(plain, MakeSeparateDevices(2, 0), options);
    Trainer actual(frozen, MakeSeparateDevices(2, 0), options);
    EXPECT_EQ(actual.Train(samples), expected.Train(samples));
    if (deterministic) {
      EXPECT_EQ(actual.TrainInLeases(samples, {2, 5}).gradient,
                ZeroAtFrozen(expected.TrainInLeases(samples, {7}).gradient, *frozen.model));
    } else {
      EXPECT_EQ(actual.gradient(), ZeroAtFrozen(expected.gradient(), *frozen.model));
    }
  }
}

TEST(FrozenTest, AWhollyFrozenModelEvaluatesWithNoGradient) {
  const Problem plain = BertProblem(TinyBert(0.2F));
  const Problem frozen = Frozen(BertProblem(TinyBert(0.2F)), [](size_t) { return true; });
  for (const bool deterministic : {false, true}) {
    const Engine::Options options = {.micro_batch_size = 2, .deterministic = deterministic};
    std::unique_ptr<DeviceGroup> owned = cpu::MakeDeviceGroup(1);
    DeviceGroup& devices = *owned;
    Trainer trainer(frozen, std::move(owned), options);
    EXPECT_EQ(trainer.Evaluate(Samples(5)),
              Trainer(plain, cpu::MakeDeviceGroup(1), options).Evaluate(Samples(5)));
    EXPECT_TRUE(devices.host_gradient().empty());
  }
}

}  // namespace
}  // namespace shoal
