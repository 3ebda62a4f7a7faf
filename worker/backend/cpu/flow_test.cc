// What the models promise to a worker that moves weights and gradients while a pass runs.
#include "models/flow.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "models/model.h"
#include "models/testing/test_cases.h"
#include "worker/backend/cpu/cpu_device.h"

namespace shoal::cpu {
namespace {

using Floats = std::vector<float>;

constexpr float kPoison = std::numeric_limits<float>::quiet_NaN();

Floats InitialWeights(const Model& model) {
  Floats weights(model.parameters().total_size());
  model.InitializeWeights(1, absl::MakeSpan(weights));
  return weights;
}

// Returns the losses. Evaluates if `gradient` is null.
Floats RunPass(const ModelCase& test, const Floats& weights, float* gradient, Flow* flow) {
  const std::unique_ptr<Device> device = MakeDevice(1);
  const DeviceMemory workspace =
      device->Allocate(test.model->WorkspaceBytes(test.batch.size(), test.tokens(), {})).value();
  Outputs outputs;
  test.model->Run(test.batch,
                  {.device = device.get(),
                   .weights = weights.data(),
                   .gradient = gradient,
                   .workspace = workspace.get(),
                   .flow = flow},
                  outputs);
  EXPECT_TRUE(device->Synchronize().ok());
  return outputs.losses;
}

// Gives weights only when they are awaited, and takes the gradient as soon as it is released.
struct EagerFlow final : Flow {
  explicit EagerFlow(Floats all_weights) : source(std::move(all_weights)) {}

  void AwaitWeights(FlatRange range) override {
    std::copy_n(source.begin() + range.begin, range.size(), weights.begin() + range.begin);
  }
  void Release(int64_t begin) override {
    ASSERT_LE(begin, released);
    std::copy(gradient.begin() + begin, gradient.begin() + released, taken.begin() + begin);
    released = begin;
    releases.push_back(begin);
  }

  Floats source;
  Floats weights = Floats(source.size(), kPoison);
  Floats gradient = Floats(source.size());
  Floats taken = Floats(source.size());
  int64_t released = std::ssize(source);
  std::vector<int64_t> releases;
};

TEST(FlowTest, WeightsAreAwaitedAndAReleasedGradientIsFinal) {
  for (const ModelCase& test : AllModelCases()) {
    SCOPED_TRACE(test.name);
    const Floats weights = InitialWeights(*test.model);
    Floats gradient(weights.size());
    const Floats losses = RunPass(test, weights, gradient.data(), nullptr);

    EagerFlow flow(weights);
    EXPECT_EQ(RunPass(test, flow.weights, flow.gradient.data(), &flow), losses);
    flow.Release(0);
    EXPECT_EQ(flow.gradient, gradient);
    EXPECT_EQ(flow.taken, gradient);
  }
}

TEST(FlowTest, EvaluationAwaitsWeightsAndReleasesNothing) {
  for (const ModelCase& test : AllModelCases()) {
    SCOPED_TRACE(test.name);
    EagerFlow flow(InitialWeights(*test.model));
    EXPECT_EQ(RunPass(test, flow.weights, nullptr, &flow),
              RunPass(test, flow.source, nullptr, nullptr));
    EXPECT_TRUE(flow.releases.empty());
  }
}

TEST(FlowTest, EachLayerThatTrainsIsReleased) {
  for (const ModelCase& test : AllModelCases()) {
    EagerFlow flow(InitialWeights(*test.model));
    RunPass(test, flow.weights, flow.gradient.data(), &flow);
    for (const Parameter& tensor : test.model->parameters().tensors()) {
      const bool opens_layer = tensor.name.ends_with("query.weight") ||
                               tensor.name == "conv2.weight" || tensor.name == "fc.weight";
      if (!opens_layer || tensor.frozen) continue;
      EXPECT_EQ(std::ranges::count(flow.releases, tensor.offset), 1)
          << test.name << ": " << tensor.name;
    }
  }
}

TEST(LookupTableTest, IsTheWordEmbeddingsUnlessFrozenOrDecodedWith) {
  for (const ModelCase& test : AllModelCases()) {
    SCOPED_TRACE(test.name);
    const std::vector<Parameter>& tensors = test.model->parameters().tensors();
    const Parameter& first = tensors.front();
    const bool decodes = std::ranges::count(tensors, "cls.predictions.bias", &Parameter::name) > 0;
    const std::optional<LookupTable> table = test.model->lookup_table();
    ASSERT_EQ(table.has_value(),
              first.name.ends_with("word_embeddings.weight") && !first.frozen && !decodes);
    if (!table.has_value()) continue;
    EXPECT_EQ(table->range.begin, first.offset);
    EXPECT_EQ(table->range.size(), first.size);
    EXPECT_EQ(table->row_size, first.shape[1]);
  }
}

TEST(LookupTableTest, RowsThatNoTokenNamesAreNeitherReadNorWritten) {
  for (const ModelCase& test : AllModelCases()) {
    SCOPED_TRACE(test.name);
    const std::optional<LookupTable> table = test.model->lookup_table();
    if (!table.has_value()) continue;
    const auto with_unnamed_rows = [&, range = table->range, size = table->row_size](Floats flat,
                                                                                     float value) {
      for (int64_t row = 0; row < range.size() / size; ++row) {
        if (std::ranges::count(test.batch.token_ids, row) > 0) continue;
        std::fill_n(flat.begin() + range.begin + row * size, size, value);
      }
      return flat;
    };
    const Floats weights = InitialWeights(*test.model);
    Floats expected(weights.size());
    const Floats losses = RunPass(test, weights, expected.data(), nullptr);

    // The garbage is not NaN, which would hide an addition.
    constexpr float kGarbage = 0.125F;
    Floats gradient = with_unnamed_rows(Floats(weights.size()), kGarbage);
    EXPECT_EQ(RunPass(test, with_unnamed_rows(weights, kPoison), gradient.data(), nullptr), losses);
    EXPECT_EQ(gradient, with_unnamed_rows(expected, kGarbage));
  }
}

}  // namespace
}  // namespace shoal::cpu
