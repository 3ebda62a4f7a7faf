#include "worker/backend/conformance/bert_step.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "models/dtypes.h"
#include "models/encoder/bert.h"
#include "worker/backend/conformance/case_inputs.h"
#include "worker/backend/conformance/comparison.h"

namespace shoal::conformance {
namespace {

constexpr float kFp32StepTolerance = 1e-4F;
constexpr int kTokensForEachTarget = 7;

struct StepResult {
  Outputs outputs;
  std::vector<float> gradient;
};

Batch MakeBatch(const BertConfig& config, const std::vector<int>& lengths) {
  const int samples = static_cast<int>(lengths.size());
  Batch batch = {.samples = Scattered(samples, 100'000),
                 .next_sentence = Scattered(samples, 2),
                 .offsets = OffsetsOf(lengths)};
  batch.token_ids = Scattered(batch.offsets.back(), config.vocab_size);
  for (int sample = 0; sample < samples; ++sample) {
    for (int position = 0; position < lengths[sample]; ++position) {
      batch.token_types.push_back(position > lengths[sample] / 2 ? 1 : 0);
      if (position % kTokensForEachTarget == 1) {
        batch.target_tokens.push_back(batch.offsets[sample] + position);
      }
    }
  }
  batch.labels = Scattered(static_cast<int>(batch.target_tokens.size()), config.vocab_size);
  return batch;
}

absl::StatusOr<StepResult> RunStep(const Model& model, const std::vector<float>& host_weights,
                                   const Batch& batch, Device& device, Dtype dtype) {
  const int64_t count = std::ssize(host_weights);
  const size_t bytes = count * sizeof(float);
  ASSIGN_OR_RETURN(const DeviceMemory weights, device.Allocate(bytes));
  ASSIGN_OR_RETURN(const DeviceMemory rounded, device.Allocate(bytes / 2));
  ASSIGN_OR_RETURN(const DeviceMemory gradient, device.Allocate(bytes));
  ASSIGN_OR_RETURN(const DeviceMemory workspace, device.Allocate(model.WorkspaceBytes(
                                                     batch.size(), batch.offsets.back(), {dtype})));
  const Pass pass = {.device = &device,
                     .weights = reinterpret_cast<const float*>(weights.get()),
                     .gradient = reinterpret_cast<float*>(gradient.get()),
                     .workspace = workspace.get(),
                     .storage = {dtype},
                     .rounded_weights = dtype == Dtype::kFp32 ? nullptr : rounded.get(),
                     .loss_scale = dtype == Dtype::kFp16 ? 64.0F : 1.0F};
  device.CopyToDevice(host_weights.data(), bytes, weights.get());
  if (dtype != Dtype::kFp32) device.Convert(count, pass.weights, {rounded.get(), dtype});
  device.Zero(pass.gradient, count);
  StepResult result = {.gradient = std::vector<float>(count)};
  model.Run(batch, pass, result.outputs);
  device.Scale(count, 1 / pass.loss_scale, pass.gradient);
  device.CopyToHost(pass.gradient, bytes, result.gradient.data());
  RETURN_IF_ERROR(device.Synchronize());
  return result;
}

absl::Status CompareGradients(const ParameterList& parameters, const std::vector<float>& expected,
                              const std::vector<float>& actual, double tolerance) {
  double squares = 0;
  double squared_errors = 0;
  double worst = -1;
  std::string_view worst_name;
  for (const Parameter& tensor : parameters.tensors()) {
    double own = 0;
    for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) {
      const double error = actual[i] - expected[i];
      own += error * error;
      squares += static_cast<double>(expected[i]) * expected[i];
    }
    squared_errors += own;
    if (own > worst || std::isnan(own)) {
      worst = own;
      worst_name = tensor.name;
    }
  }
  const double distance = std::sqrt(squared_errors / squares);
  if (distance <= tolerance) return absl::OkStatus();
  return absl::InternalError(
      absl::StrFormat("the gradient is off by %.2g of its norm (limit %.2g), most of all in %s",
                      distance, tolerance, worst_name));
}

}  // namespace

absl::Status CompareBertStep(const BertConfig& config, const std::vector<int>& lengths,
                             Device& reference, Device& candidate, Precision precision) {
  const std::unique_ptr<Model> model = MakeBert(config, BertHead::kPretraining, /*classes=*/0);
  std::vector<float> weights(model->parameters().total_size());
  model->InitializeWeights(/*seed=*/1, absl::MakeSpan(weights));
  const Batch batch = MakeBatch(config, lengths);
  ASSIGN_OR_RETURN(const StepResult actual,
                   RunStep(*model, weights, batch, candidate, DtypeOf(precision)));
  ASSIGN_OR_RETURN(const StepResult expected,
                   RunStep(*model, weights, batch, reference, Dtype::kFp32));

  // worker/backend/cuda/README.md#tolerances counts the roundings on the way to a loss. A gradient
  // has twice as many.
  const float roundings = 14.0F * static_cast<float>(config.num_hidden_layers) + 8;
  const auto tolerance = [&](float count) {
    return std::max(kFp32StepTolerance, std::sqrt(count) * RoundoffOf(precision));
  };
  for (const auto losses : {&Outputs::losses, &Outputs::second_losses}) {
    const absl::Status status =
        CompareValues(expected.outputs.*losses, actual.outputs.*losses, tolerance(roundings),
                      /*least_scale=*/1);
    if (!status.ok()) return absl::InternalError(absl::StrCat("losses: ", status.message()));
  }
  return CompareGradients(model->parameters(), expected.gradient, actual.gradient,
                          tolerance(2 * roundings));
}

}  // namespace shoal::conformance
