// Shapes and initial weights. The passes need a device, so worker/engine tests them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "models/encoder/bert.h"
#include "models/vision/convnet.h"

namespace shoal {
namespace {

using Shapes = std::map<std::string, std::vector<int64_t>>;

Shapes ShapesOf(const Model& model) {
  Shapes shapes;
  for (const Parameter& tensor : model.parameters().tensors()) shapes[tensor.name] = tensor.shape;
  return shapes;
}

std::vector<float> InitialWeights(const Model& model, uint64_t seed) {
  std::vector<float> weights(model.parameters().total_size(),
                             std::numeric_limits<float>::quiet_NaN());
  model.InitializeWeights(seed, absl::MakeSpan(weights));
  return weights;
}

double Moment(absl::Span<const float> values, int power) {
  double sum = 0;
  for (const float value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

constexpr BertConfig kSmallBert = {.vocab_size = 5001,
                                   .hidden_size = 21,
                                   .num_hidden_layers = 1,
                                   .num_attention_heads = 3,
                                   .intermediate_size = 30,
                                   .max_position_embeddings = 40,
                                   .pad_token_id = 2};

// The tensors of kSmallBert's encoder, and a weight and a bias for each of `layers`.
Shapes EncoderAnd(Shapes layers) {
  layers.insert({{"bert.embeddings.LayerNorm", {21}},
                 {"bert.encoder.layer.0.attention.self.query", {21, 21}},
                 {"bert.encoder.layer.0.attention.self.key", {21, 21}},
                 {"bert.encoder.layer.0.attention.self.value", {21, 21}},
                 {"bert.encoder.layer.0.attention.output.dense", {21, 21}},
                 {"bert.encoder.layer.0.attention.output.LayerNorm", {21}},
                 {"bert.encoder.layer.0.intermediate.dense", {30, 21}},
                 {"bert.encoder.layer.0.output.dense", {21, 30}},
                 {"bert.encoder.layer.0.output.LayerNorm", {21}}});
  Shapes shapes = {{"bert.embeddings.word_embeddings.weight", {5001, 21}},
                   {"bert.embeddings.position_embeddings.weight", {40, 21}},
                   {"bert.embeddings.token_type_embeddings.weight", {2, 21}}};
  for (const auto& [name, shape] : layers) {
    shapes[name + ".weight"] = shape;
    shapes[name + ".bias"] = {shape[0]};
  }
  return shapes;
}

TEST(BertTest, HasTheTensorsOfTransformers) {
  const auto shapes = [](BertHead head) { return ShapesOf(*MakeBert(kSmallBert, head, 5)); };
  for (const BertHead head :
       {BertHead::kClassification, BertHead::kMultiLabel, BertHead::kRegression}) {
    EXPECT_EQ(shapes(head), EncoderAnd({{"bert.pooler.dense", {21, 21}}, {"classifier", {5, 21}}}));
  }
  EXPECT_EQ(shapes(BertHead::kTokens), EncoderAnd({{"classifier", {5, 21}}}));
  EXPECT_EQ(shapes(BertHead::kSpans), EncoderAnd({{"qa_outputs", {2, 21}}}));

  Shapes expected = EncoderAnd({{"cls.predictions.transform.dense", {21, 21}},
                                {"cls.predictions.transform.LayerNorm", {21}}});
  expected["cls.predictions.bias"] = {5001};
  EXPECT_EQ(shapes(BertHead::kMaskedLm), expected);
  expected.merge(EncoderAnd({{"bert.pooler.dense", {21, 21}}, {"cls.seq_relationship", {2, 21}}}));
  EXPECT_EQ(shapes(BertHead::kPretraining), expected);
}

TEST(BertTest, TheWorkspaceHoldsNoLogitsForEveryToken) {
  constexpr int kTokens = 64 * 512;
  const auto bytes = [](BertHead head) {
    return MakeBert({}, head, 2)->WorkspaceBytes(64, kTokens, {});
  };
  const size_t logits = sizeof(float) * kTokens * BertConfig().vocab_size;
  EXPECT_LT(bytes(BertHead::kPretraining) - bytes(BertHead::kClassification), logits / 4);
}

TEST(BertTest, FrozenLayersKeepNoActivations) {
  const std::unique_ptr<Model> model = MakeBert({}, BertHead::kSpans, 0);
  const size_t bytes = model->WorkspaceBytes(4, 4 * 512, {});
  const std::vector<Parameter>& tensors = model->parameters().tensors();
  for (size_t i = 0; !tensors[i].name.starts_with("bert.encoder.layer.11."); ++i) model->Freeze(i);
  EXPECT_LT(model->WorkspaceBytes(4, 4 * 512, {}), bytes / 3);
}

TEST(BertTest, BaseHasItsKnownSizeAndDecaysOnlyMatrices) {
  const std::unique_ptr<Model> model = MakeBert({}, BertHead::kClassification, 2);
  EXPECT_EQ(model->parameters().total_size(), 109'483'778);
  for (const Parameter& tensor : model->parameters().tensors()) {
    const bool exempt =
        tensor.name.ends_with(".bias") || tensor.name.find("LayerNorm") != std::string::npos;
    EXPECT_EQ(tensor.decays, !exempt) << tensor.name;
  }
  EXPECT_LT(model->WorkspaceBytes(4, 4 * 512, {}), 1'400'000'000);
}

TEST(BertTest, StartsAsTransformersDoes) {
  const std::unique_ptr<Model> model = MakeBert(kSmallBert, BertHead::kPretraining, 0);
  const std::vector<float> weights = InitialWeights(*model, 3);
  EXPECT_EQ(weights, InitialWeights(*model, 3));
  EXPECT_NE(weights, InitialWeights(*model, 4));
  for (const Parameter& tensor : model->parameters().tensors()) {
    SCOPED_TRACE(tensor.name);
    const auto values = absl::MakeSpan(weights).subspan(tensor.offset, tensor.size);
    if (!tensor.decays) {
      EXPECT_EQ(std::ranges::count(values, tensor.name.ends_with(".bias") ? 0 : 1), tensor.size);
      continue;
    }
    // Each bound is four standard errors.
    const double error = 4 / std::sqrt(tensor.size);
    EXPECT_NEAR(Moment(values, 1) / 0.02, 0, error);
    EXPECT_NEAR(Moment(values, 2) / std::pow(0.02, 2), 1, std::sqrt(2) * error);
    EXPECT_NEAR(Moment(values, 4) / std::pow(0.02, 4), 3, std::sqrt(96) * error);
  }
  EXPECT_EQ(Moment(absl::MakeSpan(weights).subspan(2 * 21, 21), 2), 0);
}

TEST(ConvnetTest, HasTheTensorsOfPyTorch) {
  EXPECT_EQ(MakeConvnet({}, 10)->parameters().total_size(), 62'346);
  EXPECT_EQ(ShapesOf(*MakeConvnet({.height = 16, .width = 27, .channels = 3}, 7)),
            (Shapes{{"conv1.weight", {32, 3, 5, 5}},
                    {"conv1.bias", {32}},
                    {"conv2.weight", {64, 32, 5, 5}},
                    {"conv2.bias", {64}},
                    {"fc.weight", {7, 64 * 1 * 3}},
                    {"fc.bias", {7}}}));
}

TEST(ConvnetTest, StartsAsPyTorchDoes) {
  const std::map<std::string, int> fan_ins = {{"conv1", 25}, {"conv2", 800}, {"fc", 1024}};
  const std::unique_ptr<Model> model = MakeConvnet({}, 10);
  const std::vector<float> weights = InitialWeights(*model, 3);
  for (const Parameter& tensor : model->parameters().tensors()) {
    SCOPED_TRACE(tensor.name);
    EXPECT_EQ(tensor.decays, tensor.name.ends_with(".weight"));
    const auto values = absl::MakeSpan(weights).subspan(tensor.offset, tensor.size);
    const double bound = 1 / std::sqrt(fan_ins.at(tensor.name.substr(0, tensor.name.find('.'))));
    EXPECT_TRUE(std::ranges::all_of(values, [&](float x) { return std::abs(x) <= bound; }));
    const double error = 4 / std::sqrt(tensor.size);
    EXPECT_NEAR(Moment(values, 1) / bound, 0, error / std::sqrt(3));
    EXPECT_NEAR(Moment(values, 2) / (bound * bound), 1.0 / 3, 0.3 * error);
  }
}

}  // namespace
}  // namespace shoal
