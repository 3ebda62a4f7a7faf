#include "models/testing/test_cases.h"

#include <cstddef>
#include <functional>
#include <utility>

#include "models/encoder/bert.h"
#include "models/vision/convnet.h"

namespace shoal {
namespace {

constexpr BertConfig kTinyBert = {.vocab_size = 23,
                                  .hidden_size = 4,
                                  .num_hidden_layers = 2,
                                  .num_attention_heads = 2,
                                  .intermediate_size = 7,
                                  .max_position_embeddings = 9,
                                  .initializer_range = 0.5F};
constexpr int kClasses = 3;

Batch TextFor(BertHead head) {
  Batch batch = {.samples = {7, 2, 4},
                 .labels = {2, 0, 1},
                 .values = {0, 1, 1, 0, 0, 1, 1, 0, 0},
                 .target_tokens = {1, 3, 6, 8, 9},
                 .next_sentence = {0, 1, 0},
                 .offsets = {0, 5, 7, 11},
                 .token_ids = {1, 9, 22, 9, 2, 1, 2, 1, 0, 14, 2},
                 .token_types = {0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1}};
  if (head == BertHead::kSpans) batch.labels = {1, 3, 0, 0, 2, 2};
  if (head == BertHead::kTokens || head == BertHead::kMaskedLm || head == BertHead::kPretraining) {
    batch.labels = {2, 0, 1, 1, 2};
  }
  return batch;
}

Batch Images(const ConvnetConfig& config) {
  Batch batch = {.samples = {3, 1}, .labels = {2, 0}};
  for (int i = 0; i < batch.size() * config.height * config.width * config.channels; ++i) {
    batch.pixels.push_back(i * i % 251);
  }
  return batch;
}

void AddCases(const std::string& name, const std::function<std::unique_ptr<Model>()>& make,
              const Batch& batch, std::vector<ModelCase>& cases) {
  const auto add = [&](const std::string& frozen, size_t begin, size_t end) {
    std::unique_ptr<Model> model = make();
    for (size_t i = begin; i < end; ++i) model->Freeze(i);
    cases.push_back({name + ", frozen " + frozen, std::move(model), batch});
  };
  const std::vector<Parameter> tensors = make()->parameters().tensors();
  for (size_t i = 0; i < tensors.size(); ++i) {
    add("before " + tensors[i].name, 0, i);
    add("at " + tensors[i].name, i, i + 1);
  }
}

}  // namespace

std::vector<ImageClassifierConfig> TinyImageClassifiers() {
  return {{.family = ImageFamily::kMobileNetV2, .depths = {1, 2}, .image_size = 7, .dropout = 0.2F},
          {.family = ImageFamily::kResNet, .depths = {2}, .image_size = 7},
          {.family = ImageFamily::kPreactivationResNet, .depths = {2}, .image_size = 7}};
}

std::vector<ModelCase> AllModelCases() {
  std::vector<ModelCase> cases;
  for (const BertHead head :
       {BertHead::kClassification, BertHead::kMultiLabel, BertHead::kRegression, BertHead::kTokens,
        BertHead::kSpans, BertHead::kMaskedLm, BertHead::kPretraining}) {
    AddCases(
        "BERT with head " + std::to_string(static_cast<int>(head)),
        [head] { return MakeBert(kTinyBert, head, kClasses); }, TextFor(head), cases);
  }
  // These two heads have dropout where BERT's have none.
  for (const auto& [variant, head] : {std::pair(BertVariant::kRoberta, BertHead::kClassification),
                                      std::pair(BertVariant::kDistilBert, BertHead::kSpans)}) {
    BertConfig config = kTinyBert;
    config.variant = variant;
    if (variant == BertVariant::kDistilBert) {
      config.type_vocab_size = 0;
      config.qa_dropout = 0.1F;
    }
    AddCases(
        "BERT's variant " + std::to_string(static_cast<int>(variant)),
        [config, head] { return MakeBert(config, head, kClasses); }, TextFor(head), cases);
  }
  constexpr ConvnetConfig kConvnet = {.height = 16, .width = 21, .channels = 2};
  AddCases("convnet", [&] { return MakeConvnet(kConvnet, kClasses); }, Images(kConvnet), cases);
  for (const ImageClassifierConfig& config : TinyImageClassifiers()) {
    AddCases(
        "image family " + std::to_string(static_cast<int>(config.family)),
        [&] { return MakeImageClassifier(config, kClasses); },
        Images({config.image_size, config.image_size, ImageClassifierConfig::kChannels}), cases);
  }
  return cases;
}

}  // namespace shoal
