// Whole passes of the models on the CUDA device against the CPU's.
#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "gtest/gtest.h"
#include "models/encoder/bert.h"
#include "models/vision/convnet.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

struct Results {
  Outputs outputs;
  std::vector<float> gradient;

  auto Fields() const {
    return std::tie(outputs.losses, outputs.second_losses, outputs.logits, outputs.choices,
                    gradient);
  }
};

// Rounding could flip a ReLU or a maximum, and so move a gradient by far more than itself. With
// pixels of 0 or 1 and few weights, all of one size, convolutions are exact in every precision.
void MakeConvolutionsExact(const Model& model, absl::Span<float> weights) {
  for (const Parameter& tensor : model.parameters().tensors()) {
    if (!tensor.name.starts_with("conv")) continue;
    const absl::Span<float> values = weights.subspan(tensor.offset, tensor.size);
    const float largest = std::ranges::max(values);
    for (float& value : values) {
      value = std::abs(value) < 0.85F * largest ? 0 : std::copysign(0.25F, value);
    }
  }
}

Results RunPass(const Model& model, const Batch& batch, bool train,
                const std::unique_ptr<DeviceGroup>& group, bool recompute = false) {
  const int64_t count = model.parameters().total_size();
  CHECK_OK(group->AllocateParameters(count, {0, count}));
  model.InitializeWeights(/*seed=*/5, group->host_weights());
  MakeConvolutionsExact(model, group->host_weights());
  Device& device = group->device(0);
  const Storage storage = {group->dtype(), recompute};
  const float loss_scale = storage.dtype == Dtype::kFp16 ? 256 : 1;
  const int tokens = static_cast<int>(batch.token_ids.size());
  const DeviceMemory workspace =
      device.Allocate(model.WorkspaceBytes(batch.size(), tokens, storage)).value();
  IdleFlow host;
  group->Begin(host, {0, count});
  device.Zero(group->gradient(0), count);
  Results results;
  model.Run(batch,
            {.device = &device,
             .weights = group->weights(0),
             .gradient = train ? group->gradient(0) : nullptr,
             .workspace = workspace.get(),
             .seed = 11,
             .step = 3,
             .second_loss_weight = 2.5F,
             .flow = group->flow(0),
             .storage = storage,
             .rounded_weights = group->rounded_weights(0),
             .loss_scale = loss_scale},
            results.outputs);
  CHECK_OK(group->BeginSum(1 / loss_scale));
  CHECK_OK(group->FinishSum());
  CHECK_OK(group->Finish());
  results.gradient.assign(group->host_gradient().begin(), group->host_gradient().end());
  return results;
}

// The error of one tensor's gradient, as a share of its largest value, cannot be derived from a
// count of roundings, because its terms may cancel. The worst of all tensors in these tests is 13.5
// roundings in bf16, 11.6 in fp16 and 11.4 in TF32. The emulator does not use the host's vector
// instructions, so they do not move these figures.
constexpr float TensorTolerance(Precision precision) {
  return conformance::kComparisonTolerance + 20 * RoundoffOf(precision);
}

absl::Status CompareGradients(const Parameter& tensor, const Results& expected,
                              const Results& actual, Precision precision) {
  return conformance::CompareValues(
      absl::MakeSpan(expected.gradient).subspan(tensor.offset, tensor.size),
      absl::MakeSpan(actual.gradient).subspan(tensor.offset, tensor.size),
      TensorTolerance(precision));
}

class ModelsTest : public testing::TestWithParam<Precision> {
 protected:
  static Results RunOnGpu(const Model& model, const Batch& batch, bool train,
                          std::string_view order, bool recompute) {
    const auto scoped_order = emulator::WithOrder(order);
    return RunPass(model, batch, train, cuda::MakeDeviceGroup({0}, GetParam()).value(), recompute);
  }

  // Independent roundings add up as the root of their number;
  // worker/backend/cuda/README.md#tolerances counts those on the way to a loss, and a gradient has
  // twice as many.
  static void ExpectSameAsCpu(const Model& model, const Batch& batch, int layers) {
    const bool exact = GetParam() == Precision::kFp32;
    const float tolerance = conformance::kComparisonTolerance +
                            std::sqrt(2.0F * (14 * layers + 8)) * RoundoffOf(GetParam());
    for (const bool train : {true, false}) {
      const Results cpu = RunPass(model, batch, train, cpu::MakeDeviceGroup(1));
      const Results gpu = RunOnGpu(model, batch, train, "forward", /*recompute=*/false);
      EXPECT_TRUE(gpu.Fields() ==
                  RunOnGpu(model, batch, train, "reverse", /*recompute=*/true).Fields())
          << "the order of threads or recomputing changed some bits";
      for (const auto array : {&Outputs::losses, &Outputs::second_losses, &Outputs::logits}) {
        EXPECT_EQ(conformance::CompareValues(cpu.outputs.*array, gpu.outputs.*array, tolerance),
                  absl::OkStatus());
      }
      EXPECT_TRUE(!exact || cpu.outputs.choices == gpu.outputs.choices);
      EXPECT_EQ(std::ranges::any_of(gpu.gradient, [](float x) { return x != 0; }), train);
      if (!train) continue;
      EXPECT_LE(RelativeDistance(gpu.gradient, cpu.gradient), tolerance);
      EXPECT_TRUE(exact ||
                  RelativeDistance(gpu.gradient, cpu.gradient) > RoundoffOf(GetParam()) / 16)
          << "it computed in fp32";
      for (const Parameter& tensor : model.parameters().tensors()) {
        // A gradient that should be zero is rounding alone, and has no scale to judge it by.
        if (SoftmaxIgnores(tensor, model)) continue;
        EXPECT_EQ(CompareGradients(tensor, cpu, gpu, GetParam()), absl::OkStatus()) << tensor.name;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Precisions, ModelsTest,
                         testing::Values(Precision::kFp32, Precision::kTf32, Precision::kBf16,
                                         Precision::kFp16),
                         [](const testing::TestParamInfo<Precision>& info) {
                           return std::string(NameOf(info.param));
                         });

Batch TextBatch(const std::vector<int>& lengths, int vocabulary, int classes) {
  Batch batch = {.offsets = {0}};
  for (const int length : lengths) {
    batch.labels.push_back(batch.size() % classes);
    batch.samples.push_back(1000 - 37 * batch.size());
    for (int position = 0; position < length; ++position) {
      batch.token_ids.push_back((length + position * position) % vocabulary);
      batch.token_types.push_back(position > length / 2 ? 1 : 0);
    }
    batch.offsets.push_back(batch.offsets.back() + length);
  }
  return batch;
}

constexpr BertConfig kBert = {.vocab_size = 128,
                              .hidden_size = 32,
                              .num_hidden_layers = 2,
                              .num_attention_heads = 1,
                              .intermediate_size = 64,
                              .max_position_embeddings = 40,
                              .initializer_range = 0.2F};

TEST_P(ModelsTest, Bert) {
  ExpectSameAsCpu(*MakeBert(kBert, BertHead::kClassification, 2), TextBatch({9, 1, 40, 17}, 128, 2),
                  2);
}

TEST(PlantedBugTest, OneTokenMissingFromTheGradientExceedsTheLimitOfBf16) {
  const std::unique_ptr<Model> model = MakeBert(kBert, BertHead::kClassification, 2);
  const Batch batch = TextBatch({9, 1, 40, 17}, 128, 2);
  const Results cpu = RunPass(*model, batch, /*train=*/true, cpu::MakeDeviceGroup(1));
  const auto fault = emulator::WithFault(emulator::kDroppedTerm);
  const Results gpu =
      RunPass(*model, batch, /*train=*/true, cuda::MakeDeviceGroup({0}, Precision::kBf16).value());
  const std::vector<Parameter>& tensors = model->parameters().tensors();
  for (const char* name : {"bert.encoder.layer.1.intermediate.dense.weight",
                           "bert.encoder.layer.1.output.dense.weight", "bert.pooler.dense.weight",
                           "classifier.weight"}) {
    const auto tensor = std::ranges::find(tensors, name, &Parameter::name);
    ASSERT_NE(tensor, tensors.end());
    EXPECT_FALSE(CompareGradients(*tensor, cpu, gpu, Precision::kBf16).ok()) << name;
  }
}

// Forward: attention, the activation and two norms. Backward: two kernels for attention, one for
// the activation and one for each norm, and after each of those four, one that adds up column sums.
TEST(LaunchesTest, ABertLayerTakesTwelveProductsAndThirteenKernels) {
  const auto launches_of = [](int layers) {
    BertConfig config = kBert;
    config.num_hidden_layers = layers;
    const int products = emulator::queued_products;
    const int kernels = emulator::queued_kernels;
    RunPass(*MakeBert(config, BertHead::kClassification, 2), TextBatch({9, 3}, 128, 2),
            /*train=*/true, cuda::MakeDeviceGroup({0}, Precision::kBf16).value());
    return std::pair(emulator::queued_products - products, emulator::queued_kernels - kernels);
  };
  const auto [products, kernels] = launches_of(1);
  EXPECT_EQ(launches_of(2), std::pair(products + 12, kernels + 13));
}

TEST_P(ModelsTest, BertWhoseTensorsAreMisaligned) {
  const BertConfig config = {.vocab_size = 31,
                             .hidden_size = 15,
                             .num_hidden_layers = 1,
                             .num_attention_heads = 3,
                             .intermediate_size = 23,
                             .max_position_embeddings = 13,
                             .hidden_act = Activation::kGeluTanh,
                             .initializer_range = 0.2F};
  ExpectSameAsCpu(*MakeBert(config, BertHead::kClassification, 3), TextBatch({13, 2, 5}, 31, 3), 1);
}

TEST_P(ModelsTest, EveryHead) {
  BertConfig config = TinyBert(0.2F);
  config.num_hidden_layers = 1;
  for (const BertHead head : kAllHeads) {
    SCOPED_TRACE(static_cast<int>(head));
    const Problem problem = BertProblem(config, head);
    ExpectSameAsCpu(*problem.model, problem.data.BatchOf({7, 0, 12, 5, 1001}), 1);
  }
}

TEST_P(ModelsTest, Convnet) {
  const ConvnetConfig config = {.height = 21, .width = 17, .channels = 3};
  Batch batch = {.samples = {4, 9, 2}, .labels = {6, 0, 3}};
  for (int i = 0; i < batch.size() * config.height * config.width * config.channels; ++i) {
    batch.pixels.push_back(i * i % 1009 % 2 * 255);
  }
  ExpectSameAsCpu(*MakeConvnet(config, 7), batch, 1);
}

}  // namespace
}  // namespace shoal
