#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "worker/backend/conformance/case_inputs.h"
#include "worker/backend/conformance/cases.h"

namespace shoal::conformance {
namespace {

constexpr float kFactor = 3;

using Loss =
    std::function<void(Device&, const float* logits, float* losses, LossGradient gradient)>;

// Tries `loss`, the operation `name`, with its gradient apart, in place and left out.
void TryLoss(Fixture& fixture, const std::string& name, int rows, int64_t count, const Loss& loss) {
  const float* logits = fixture.FloatInput(count, 8);
  float* losses = fixture.FloatOutput("losses of " + name, rows);
  const Values d_logits = fixture.Output("d_logits of " + name, count);
  float* in_place = fixture.FloatInOut("d_logits of " + name + ", in place", count, 8);
  float* in_place_losses = fixture.FloatOutput("losses of " + name + ", in place", rows);
  // Such large logits overflow an exponential that is taken without care.
  const float* large_logits = fixture.FloatInput(count, 200);
  float* large_losses = fixture.FloatOutput("losses of " + name + ", with no gradient", rows);
  fixture.Run([&](Device& device) {
    loss(device, logits, losses, {d_logits, kFactor, /*smoothed=*/0.2F});
    loss(device, in_place, in_place_losses, in_place);
    loss(device, large_logits, large_losses, nullptr);
  });
}

}  // namespace

Case CrossEntropyCase(int rows, int classes) {
  const auto run = [=](Fixture& fixture) {
    const int32_t* labels = fixture.Indices(Scattered(rows, classes));
    TryLoss(fixture, "CrossEntropy", rows, rows * classes,
            [&](Device& device, const float* logits, float* losses, LossGradient gradient) {
              device.CrossEntropy(rows, classes, logits, labels, losses, gradient);
            });
    // A third of the classes weigh nothing.
    std::vector<float> host_weights = fixture.Random(classes, 4);
    for (int c = 0; c < classes; ++c) host_weights[c] = c % 3 == 1 ? 0 : std::abs(host_weights[c]);
    const float* weights = fixture.FloatInput(std::move(host_weights));
    TryLoss(fixture, "CrossEntropy with class weights", rows, rows * classes,
            [&](Device& device, const float* logits, float* losses, LossGradient gradient) {
              gradient.class_weights = weights;
              device.CrossEntropy(rows, classes, logits, labels, losses, gradient);
            });
  };
  return {absl::StrFormat("cross-entropy of %dx%d", rows, classes), run};
}

Case DecodeCase(int rows, int outputs) {
  const auto run = [=](Fixture& fixture) {
    constexpr int kInputs = 8;
    // The logits are then multiples of 1/8 below 9, which every dtype holds, so ties stay ties.
    const auto multiples = [&](int count, float step) {
      std::vector<float> values = fixture.Random(count, 1 / step);
      for (float& value : values) value = std::round(value) * step;
      return fixture.Input(std::move(values));
    };
    Decoding call = {.shape = {rows, kInputs, outputs}, .x = multiples(rows * kInputs, 0.5F)};
    call.layer = {multiples(outputs * kInputs, 0.25F), multiples(outputs, 0.25F)};
    call.labels = fixture.Indices(Scattered(rows, outputs));
    call.logits = fixture.Scratch(int64_t{rows} * Decoding::Padded(outputs));
    Decoding evaluation = call;
    evaluation.losses = fixture.FloatOutput("losses of Decode, evaluating", rows);
    evaluation.choices = fixture.Indices(std::vector<int32_t>(rows, outputs - 1));
    const float* marks = fixture.FloatInput(outputs);
    float* chosen = fixture.FloatOutput("marks of the choices of Decode", rows);
    call.losses = fixture.FloatOutput("losses of Decode", rows);
    call.factor = 1024;
    Decoding frozen = call;
    call.d_layer = {
        fixture.AfterRounding(fixture.FloatInOut("d_weight of Decode", outputs * kInputs, 100)),
        fixture.AfterRounding(fixture.FloatInOut("d_bias of Decode", outputs, 100))};
    call.d_x = fixture.Output("d_x of Decode", rows * kInputs);
    fixture.Run([&](Device& device) {
      device.Convert(int64_t{rows} * kInputs, call.x, call.d_x);
      call.x = call.d_x;
      for (const Decoding& each : {evaluation, frozen, call}) device.Decode(each);
      device.GatherRows(rows, 1, marks, evaluation.choices, WriteMode::kSet, chosen);
    });
  };
  return {absl::StrFormat("decoding of %dx%d", rows, outputs), run};
}

Case SpanCrossEntropyCase(const std::vector<int>& lengths) {
  const auto run = [=](Fixture& fixture) {
    const int sequences = static_cast<int>(lengths.size());
    const std::vector<int32_t> host_offsets = OffsetsOf(lengths);
    std::vector<int32_t> host_labels;
    for (const int length : lengths) {
      host_labels.insert(host_labels.end(), {length / 3, length - 1});
    }
    const int32_t* offsets = fixture.Indices(host_offsets);
    const int32_t* labels = fixture.Indices(host_labels);
    TryLoss(fixture, "SpanCrossEntropy", sequences, 2 * host_offsets.back(),
            [&](Device& device, const float* logits, float* losses, LossGradient gradient) {
              device.SpanCrossEntropy(sequences, offsets, logits, labels, losses, gradient);
            });
  };
  return {absl::StrCat("spans in lengths ", absl::StrJoin(lengths, " ")), run};
}

Case ValueLossCase(ValueLoss loss, int rows, int columns) {
  const auto run = [=](Fixture& fixture) {
    std::vector<float> host_values = fixture.Random(rows * columns, 5);
    if (loss == ValueLoss::kBinaryCrossEntropy) {
      for (float& value : host_values) value = value > 0 ? 1 : 0;
    }
    const float* values = fixture.FloatInput(std::move(host_values));
    TryLoss(fixture, "MeanValueLoss", rows, rows * columns,
            [&](Device& device, const float* logits, float* losses, LossGradient gradient) {
              device.MeanValueLoss(loss, rows, columns, logits, values, losses, gradient);
            });
  };
  return {absl::StrFormat("value loss %d of %dx%d", static_cast<int>(loss), rows, columns), run};
}

Case ArgMaxCase(int rows, int columns) {
  const auto run = [=](Fixture& fixture) {
    // The values are negative, and a row holds each about four times.
    std::vector<float> values = fixture.Random(rows * columns, static_cast<float>(columns) / 8);
    for (float& value : values) value = std::floor(value) - static_cast<float>(columns);
    const float* x = fixture.FloatInput(std::move(values));
    int32_t* choices = fixture.Indices(std::vector<int32_t>(rows, columns - 1));
    const float* marks = fixture.FloatInput(columns);
    float* chosen = fixture.FloatOutput("marks of the choices of ArgMax", rows);
    fixture.Run([&](Device& device) {
      device.ArgMax(rows, columns, x, choices);
      device.GatherRows(rows, 1, marks, choices, WriteMode::kSet, chosen);
    });
  };
  return {absl::StrFormat("arg-max of %dx%d", rows, columns), run};
}

}  // namespace shoal::conformance
