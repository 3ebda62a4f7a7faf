#include "worker/backend/conformance/cases.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "worker/backend/conformance/case_inputs.h"

namespace shoal {
namespace {

Dropout MakeDropout(float rate) {
  return {.rate = rate, .key = KeyFor(1, RandomPurpose::kDropout), .step = 7, .site = 3};
}

TokenMatrix MakeTokenMatrix(Trial& trial, int rows, int columns) {
  return {rows, columns, trial.Indices(Scattered(rows, 100'000)),
          trial.Indices(Scattered(rows, 512))};
}

}  // namespace

Case ZeroCase(int count) {
  const auto run = [=](Trial& trial) {
    const Values x = trial.InOut("x of Zero", count + 2);
    trial.Run([&](Device& device) { device.Zero(x + 1, count); });
  };
  return {absl::StrCat("zeroing ", count), run};
}

Case RowsCase(int rows, int columns, int table_rows) {
  const auto run = [=](Trial& trial) {
    const int32_t* indices = trial.Indices(Scattered(rows, table_rows));
    const ConstValues table = trial.Input(table_rows * columns);
    const ConstValues x = trial.Input(rows * columns);
    const Values set = trial.Output("y of GatherRows", rows * columns);
    const Values added = trial.InOut("y of GatherRows, adding", rows * columns);
    const Values sums = trial.InOut("table of ScatterAddRows", table_rows * columns);
    float* wide_sums = trial.FloatInOut("fp32 table of ScatterAddRows", table_rows * columns);
    std::array<Lookup, 3> lookups = {};
    for (int i = 0; i < 3; ++i) {
      const int size = (table_rows + i) / (i + 1);
      lookups[i] = {trial.FloatInput(size * columns), trial.Indices(Scattered(rows, size))};
    }
    const Values summed = trial.Output("y of SumRows", rows * columns);
    trial.Run([&](Device& device) {
      device.GatherRows(rows, columns, table, indices, WriteMode::kSet, set);
      device.GatherRows(rows, columns, table, indices, WriteMode::kAdd, added);
      device.ScatterAddRows(rows, columns, x, indices, sums);
      device.ScatterAddRows(rows, columns, x, indices, wide_sums);
      device.SumRows(rows, columns, lookups, summed);
    });
  };
  return {absl::StrFormat("%d rows of a %dx%d table", rows, table_rows, columns), run};
}

Case ScaleCase(int count) {
  const auto run = [=](Trial& trial) {
    float* x = trial.FloatInOut("x of Scale", count + 2);
    const ConstValues terms = trial.Input(count);
    const Values sums = trial.InOut("y of Add", count + 2);
    trial.Run([&](Device& device) {
      device.Scale(count, -1.7F, x + 1);
      device.Add(count, terms, sums + 1);
    });
  };
  return {absl::StrCat("scaling and adding ", count), run};
}

Case ConvertCase(int count) {
  const auto run = [=](Trial& trial) {
    const float* x = trial.FloatInput(count);
    const Values narrow = trial.Output("to of Convert", count);
    float* wide = trial.FloatOutput("fp32 to of Convert", count);
    trial.Run([&](Device& device) {
      device.Convert(count, x, narrow);
      device.Convert(count, narrow, wide);
    });
  };
  return {absl::StrCat("converting ", count), run};
}

Case LinearCase(LinearShape shape) {
  const auto run = [=](Trial& trial) {
    const auto [rows, inputs, outputs] = shape;
    const ConstValues x = trial.Input(rows * inputs);
    const LinearLayer layer = {trial.Input(outputs * inputs), trial.Input(outputs)};
    const ConstValues d_y = trial.Input(rows * outputs);
    const Values y = trial.Output("y of LinearForward", rows * outputs);
    const Values d_x = trial.Output("d_x of LinearBackwardInput", rows * inputs);
    const Values d_x_added = trial.InOut("d_x of LinearBackwardInput, adding", rows * inputs);
    const AffineGradient d_layer = {
        trial.FloatInOut("d_weight of LinearBackwardWeights", outputs * inputs),
        trial.FloatInOut("d_bias of LinearBackwardWeights", outputs)};
    const LinearLayer classifier = {layer.weight, trial.FloatInput(outputs)};
    float* logits = trial.FloatOutput("fp32 y of LinearForward", rows * outputs);
    const Values before = trial.Output("before of LinearActivationForward", rows * outputs);
    const Values after = trial.Output("after of LinearActivationForward", rows * outputs);
    const Values d_before = trial.Output("d_before of LinearActivationBackward", rows * inputs);
    float* d_bias =
        trial.AfterRounding(trial.FloatInOut("d_bias of LinearActivationBackward", inputs));
    trial.Run([&](Device& device) {
      device.LinearForward(shape, x, layer, y);
      device.LinearForward(shape, x, classifier, logits);
      device.LinearActivationForward(shape, x, layer, Activation::kGelu, before, after);
      for (float* const wanted : {d_bias, static_cast<float*>(nullptr)}) {
        device.LinearActivationBackward(shape, d_y, layer.weight, Activation::kGelu, x, d_before,
                                        wanted);
      }
      device.LinearBackwardInput(shape, d_y, layer.weight, WriteMode::kSet, d_x);
      device.LinearBackwardInput(shape, d_y, layer.weight, WriteMode::kAdd, d_x_added);
      ForEachPart(d_layer,
                  [&](AffineGradient part) { device.LinearBackwardWeights(shape, x, d_y, part); });
    });
  };
  return {absl::StrFormat("linear, %d rows, %d to %d", shape.rows, shape.inputs, shape.outputs),
          run};
}

Case ActivationCase(Activation activation, int count) {
  const auto run = [=](Trial& trial) {
    // Wide enough to tell the two forms of GELU apart, and with ReLU's corner among them.
    std::vector<float> values = trial.Random(count, 4);
    values.back() = 0;
    const ConstValues x = trial.Input(std::move(values));
    const Values y = trial.Output("y of ActivationForward", count);
    const Values in_place = trial.InOut("y of ActivationForward, in place", count, 30);
    const Values gradient = trial.InOut("gradient of ActivationBackward", count);
    trial.Run([&](Device& device) {
      device.ActivationForward(activation, count, x, y);
      device.ActivationForward(activation, count, in_place, in_place);
      device.ActivationBackward(activation, count, x, gradient);
    });
  };
  return {absl::StrFormat("activation %d of %d values", static_cast<int>(activation), count), run};
}

Case DropoutCase(int rows, int columns, float rate) {
  const auto run = [=](Trial& trial) {
    const TokenMatrix matrix = MakeTokenMatrix(trial, rows, columns);
    const ConstValues x = trial.Input(rows * columns);
    const Values y = trial.Output("y of ApplyDropout", rows * columns);
    const Values in_place = trial.InOut("y of ApplyDropout, in place", rows * columns);
    trial.Run([&](Device& device) {
      device.ApplyDropout(matrix, MakeDropout(rate), x, y);
      device.ApplyDropout(matrix, MakeDropout(rate), in_place, in_place);
    });
  };
  return {absl::StrFormat("dropout %g of %dx%d", rate, rows, columns), run};
}

Case LayerNormCase(int rows, int columns, float rate) {
  const auto run = [=](Trial& trial) {
    // Large enough to show in the results, and to keep a row of two from a gradient of zero.
    constexpr float kEpsilon = 0.05F;
    const int count = rows * columns;
    const TokenMatrix matrix = MakeTokenMatrix(trial, rows, columns);
    const Dropout dropout = MakeDropout(rate);
    const Affine layer = {trial.FloatInput(columns), trial.FloatInput(columns)};
    for (const bool with_residual : {true, false}) {
      const ConstValues residual = with_residual ? trial.Input(count) : ConstValues();
      const LayerNormState state = {
          trial.InOut("normalized of LayerNormForward", count),
          trial.FloatOutput("inverse_deviation of LayerNormForward", rows)};
      const ConstValues x = with_residual ? trial.Input(count) : ConstValues(state.normalized);
      const Values y = trial.Output("y of LayerNormForward", count);
      const Values gradient = trial.InOut("gradient of LayerNormBackward", count);
      const Values d_x = with_residual ? trial.Output("d_x of LayerNormBackward", count) : Values();
      const Values frozen = trial.InOut("gradient of LayerNormBackward, with no d_layer", count);
      const AffineGradient d_layer = {
          trial.AfterRounding(trial.FloatInOut("d_weight of LayerNormBackward", columns)),
          trial.FloatInOut("d_bias of LayerNormBackward", columns)};
      trial.Run([&](Device& device) {
        device.LayerNormForward(matrix, x, dropout, residual, layer, kEpsilon, state, y);
        device.LayerNormBackward(matrix, dropout, layer.weight, state, gradient, d_x, d_layer);
        device.LayerNormBackward(matrix, dropout, layer.weight, state, frozen, nullptr, {});
      });
    }
  };
  return {absl::StrFormat("layer norm of %dx%d, dropout %g", rows, columns, rate), run};
}

Case AttentionCase(const std::vector<int>& lengths, int heads, int head_size, float rate) {
  const auto run = [=](Trial& trial) {
    const std::vector<int32_t> offsets = OffsetsOf(lengths);
    const int sequences = static_cast<int>(lengths.size());
    const AttentionShape shape = {.sequences = sequences,
                                  .tokens = offsets.back(),
                                  .max_length = std::ranges::max(lengths),
                                  .heads = heads,
                                  .head_size = head_size,
                                  .offsets = trial.Indices(offsets),
                                  .samples = trial.Indices(Scattered(sequences, 100'000))};
    const int count = shape.tokens * heads * head_size;
    const ConstValues qkv = trial.Input(3 * count, 2);
    const ConstValues d_context = trial.Input(count);
    const AttentionState state = {
        trial.Output("context of AttentionForward", count),
        trial.FloatOutput("log_sum_exp of AttentionForward", shape.tokens * heads)};
    const Values d_qkv = trial.Output("d_qkv of AttentionBackward", 3 * count);
    trial.Run([&](Device& device) {
      device.AttentionForward(shape, qkv, MakeDropout(rate), state);
      device.AttentionBackward(shape, qkv, MakeDropout(rate), state, d_context, d_qkv);
    });
  };
  return {absl::StrFormat("attention over lengths %s, %d heads of %d, dropout %g",
                          absl::StrJoin(lengths, " "), heads, head_size, rate),
          run};
}

}  // namespace shoal
