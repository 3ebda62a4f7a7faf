#include "worker/backend/conformance/cases.h"

namespace shoal::conformance {
namespace {

constexpr int kVocabulary = 30522;
constexpr Activation kActivations[] = {Activation::kGelu, Activation::kGeluTanh, Activation::kRelu,
                                       Activation::kTanh};

void AddElementwise(std::vector<Case>& cases) {
  for (const int count : {1, 3, 1025}) {
    cases.insert(cases.end(), {ZeroCase(count), ScaleCase(count), ConvertCase(count)});
  }
  for (const Activation activation : kActivations) {
    for (const int count : {2, 3, 129, kVocabulary}) {
      cases.push_back(ActivationCase(activation, count));
    }
  }
  for (const float rate : {0.0F, 0.1F, 0.9F}) {
    for (const int columns : {1, 2, 3, 67}) cases.push_back(DropoutCase(13, columns, rate));
    cases.push_back(DropoutCase(2, kVocabulary, rate));
  }
  // More octets than a launch has threads.
  cases.push_back(DropoutCase(530'001, 1, 0));
}

void AddProducts(std::vector<Case>& cases) {
  for (const LinearShape shape : {LinearShape{1, 1, 1},
                                  {1, 37, 2},
                                  {7, 2, 3},
                                  {5, 3, 1},
                                  {16, 16, 16},
                                  {65, 33, 67},
                                  {35, 264, 24},
                                  {3, 5, kVocabulary},
                                  {5, kVocabulary, 7},
                                  {16'500, 6, 7}}) {
    cases.push_back(LinearCase(shape));
  }
  for (const int outputs : {1, 7, 8, 131, kVocabulary}) cases.push_back(DecodeCase(5, outputs));
}

void AddRowwise(std::vector<Case>& cases) {
  cases.insert(cases.end(), {RowsCase(1, 1, 1), RowsCase(300, 3, 2), RowsCase(150, 2, kVocabulary),
                             RowsCase(261, 5, 400), RowsCase(33, 129, 7),
                             RowsCase(3, kVocabulary, 2), RowsCase(8200, 1, 3)});
  for (const float rate : {0.0F, 0.25F}) {
    for (const int columns : {2, 3, 32, 33, 768, 769, 1024, 1025}) {
      cases.push_back(LayerNormCase(6, columns, rate));
    }
    cases.insert(cases.end(), {LayerNormCase(1, kVocabulary, rate), LayerNormCase(131, 5, rate)});
  }
}

void AddImages(std::vector<Case>& cases) {
  for (const int channels : {1, 2, 3, 4}) cases.push_back(PixelsCase({3, 5, 41, channels}));
  for (const ConvolutionShape shape :
       {ConvolutionShape{.input = {1, 1, 1, 1}, .filters = 1, .kernel = 1},
        {.input = {3, 5, 5, 2}, .filters = 3, .kernel = 5},
        {.input = {2, 7, 10, 3}, .filters = 5, .kernel = 2},
        {.input = {2, 28, 28, 1}, .filters = 32, .kernel = 5},
        {.input = {1, 7, 6, 32}, .filters = 64, .kernel = 5},
        {.input = {2, 9, 12, 3}, .filters = 16, .kernel = 7, .stride = 2, .padding = 3},
        {.input = {2, 1, 1, 8}, .filters = 8, .kernel = 3, .padding = 1},
        {.input = {2, 6, 5, 16}, .filters = 24, .kernel = 1, .stride = 2},
        {.input = {3, 3, 5, 24}, .filters = 13, .kernel = 1}}) {
    cases.push_back(ConvolutionCase(shape));
  }
  for (const int stride : {1, 2}) {
    for (const ImageShape input : {ImageShape{2, 1, 2, 3}, {2, 8, 7, 24}}) {
      cases.push_back(ConvolutionCase({input, input.channels, 3, stride, 1, /*depthwise=*/true}));
    }
  }
  for (const ImageShape shape :
       {ImageShape{1, 2, 2, 1}, {2, 3, 3, 2}, {3, 7, 4, 3}, {2, 4, 9, 33}}) {
    cases.insert(cases.end(), {PoolingCase({shape}), PoolingCase({shape, 3, 2, 1})});
  }
  for (const ImageShape shape :
       {ImageShape{1, 1, 1, 1}, {3, 2, 1, 264}, {2, 5, 7, 19}, {3, 41, 37, 8}}) {
    cases.insert(cases.end(),
                 {BatchNormCase(shape, kRelu, true), BatchNormCase(shape, kRelu6, false),
                  BatchNormCase(shape, {}, true)});
  }
}

void AddAttention(std::vector<Case>& cases) {
  for (const float rate : {0.0F, 0.25F}) {
    cases.insert(
        cases.end(),
        {AttentionCase({1}, 1, 1, rate), AttentionCase({1, 1, 1}, 3, 2, rate),
         AttentionCase({5, 1, 32, 33, 2}, 2, 3, rate), AttentionCase({7, 34}, 1, 131, rate),
         AttentionCase({31, 65}, 2, 64, rate), AttentionCase({16, 1, 64, 17, 129}, 1, 32, rate)});
  }
  cases.insert(cases.end(),
               {AttentionCase({3, 512}, 1, 4, 0.1F), AttentionCase({512, 3}, 1, 32, 0.1F)});
}

void AddLosses(std::vector<Case>& cases) {
  for (const int classes : {1, 2, 3, 33, 129, kVocabulary}) {
    cases.insert(cases.end(), {CrossEntropyCase(5, classes), ArgMaxCase(9, classes)});
  }
  cases.insert(cases.end(), {CrossEntropyCase(1, 10), SpanCrossEntropyCase({1}),
                             SpanCrossEntropyCase({5, 1, 128, 129, 2, 512})});
  for (const ValueLoss loss : {ValueLoss::kBinaryCrossEntropy, ValueLoss::kSquaredError}) {
    for (const int columns : {1, 2, 33, 1001}) cases.push_back(ValueLossCase(loss, 9, columns));
  }
}

}  // namespace

// Sizes cross a warp and a tile. The products in multiples of 8 are those that a library would move
// to TF32.
std::vector<Case> QuickCases(Modality input) {
  std::vector<Case> cases = {
      ZeroCase(37),
      RowsCase(41, 35, 11),
      ScaleCase(37),
      ConvertCase(37),
      LinearCase({.rows = 32, .inputs = 64, .outputs = 32}),
      LinearCase({.rows = 301, .inputs = 13, .outputs = 3}),
      DropoutCase(5, 67, 0.3F),
      CrossEntropyCase(7, 145),
  };
  for (const Activation activation : kActivations) cases.push_back(ActivationCase(activation, 301));
  if (input != Modality::kImages) {
    cases.insert(cases.end(),
                 {LayerNormCase(9, 67, 0.3F), AttentionCase({1, 35, 6}, 2, 40, 0.3F),
                  AttentionCase({67, 3}, 1, 32, 0.3F), AttentionCase({2, 19}, 2, 64, 0.3F),
                  DecodeCase(7, 146), SpanCrossEntropyCase({1, 135, 6}),
                  ValueLossCase(ValueLoss::kBinaryCrossEntropy, 7, 45),
                  ValueLossCase(ValueLoss::kSquaredError, 7, 1), ArgMaxCase(7, 145)});
  }
  if (input != Modality::kText) {
    cases.insert(cases.end(),
                 {ConvolutionCase({.input = {2, 9, 8, 1}, .filters = 8, .kernel = 5}),
                  ConvolutionCase({.input = {2, 6, 7, 8}, .filters = 16, .kernel = 5}),
                  ConvolutionCase({.input = {2, 5, 6, 8},
                                   .filters = 8,
                                   .kernel = 3,
                                   .stride = 2,
                                   .padding = 1,
                                   .depthwise = true}),
                  BatchNormCase({2, 3, 5, 11}, kRelu, /*with_residual=*/true),
                  BatchNormCase({2, 3, 3, 16}, kRelu6, /*with_residual=*/false),
                  PoolingCase({.input = {2, 5, 7, 3}, .window = 3, .stride = 2, .padding = 1}),
                  PixelsCase({2, 5, 7, 3})});
  }
  return cases;
}

std::vector<Case> ThoroughCases() {
  std::vector<Case> cases;
  for (const auto add :
       {AddElementwise, AddProducts, AddRowwise, AddImages, AddAttention, AddLosses}) {
    add(cases);
  }
  return cases;
}

std::vector<Case> BertCases(const BertConfig& bert, int length, int samples, int most_samples) {
  const int hidden = bert.hidden_size;
  const int inner = bert.intermediate_size;
  const int heads = bert.num_attention_heads;
  const int rows = samples * length;
  return {LinearCase({rows, hidden, 3 * hidden}), LinearCase({rows, hidden, hidden}),
          LinearCase({rows, inner, hidden}), LinearCase({rows, hidden, inner}),
          // This one reuses the plans of the one before.
          LinearCase({rows - rows / 32 - 1, hidden, inner}),
          LinearCase({most_samples * length, hidden, inner}),
          AttentionCase(std::vector<int>(samples, length), heads, hidden / heads, 0.1F),
          LayerNormCase(rows, hidden, 0.1F)};
}

}  // namespace shoal::conformance
