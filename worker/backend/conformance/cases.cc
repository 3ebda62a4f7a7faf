#include "worker/backend/conformance/cases.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "worker/backend/conformance/case_inputs.h"

namespace shoal::conformance {
namespace {

Dropout MakeDropout(float rate) {
  return {.rate = rate, .key = KeyFor(1, RandomPurpose::kDropout), .step = 7, .site = 3};
}

TokenMatrix MakeTokenMatrix(Fixture& fixture, int rows, int columns) {
  return {rows, columns, fixture.Indices(Scattered(rows, 100'000)),
          fixture.Indices(Scattered(rows, 512))};
}

}  // namespace

Case ZeroCase(int count) {
  const auto run = [=](Fixture& fixture) {
    const Values x = fixture.InOut("x of Zero", count + 2);
    fixture.Run([&](Device& device) { device.Zero(x + 1, count); });
  };
  return {absl::StrCat("zeroing ", count), run};
}

Case RowsCase(int rows, int columns, int table_rows) {
  const auto run = [=](Fixture& fixture) {
    const int32_t* indices = fixture.Indices(Scattered(rows, table_rows));
    const ConstValues table = fixture.Input(table_rows * columns);
    const ConstValues x = fixture.Input(rows * columns);
    const Values set = fixture.Output("y of GatherRows", rows * columns);
    const Values added = fixture.InOut("y of GatherRows, adding", rows * columns);
    const Values sums = fixture.InOut("table of ScatterAddRows", table_rows * columns);
    float* wide_sums = fixture.FloatInOut("fp32 table of ScatterAddRows", table_rows * columns);
    std::array<Lookup, 3> lookups = {};
    for (int i = 0; i < 3; ++i) {
      const int size = (table_rows + i) / (i + 1);
      lookups[i] = {fixture.FloatInput(size * columns), fixture.Indices(Scattered(rows, size))};
    }
    const Values summed = fixture.Output("y of SumRows", rows * columns);
    fixture.Run([&](Device& device) {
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
  const auto run = [=](Fixture& fixture) {
    float* x = fixture.FloatInOut("x of Scale", count + 2);
    const ConstValues terms = fixture.Input(count);
    const Values sums = fixture.InOut("y of Add", count + 2);
    fixture.Run([&](Device& device) {
      device.Scale(count, -1.7F, x + 1);
      device.Add(count, terms, sums + 1);
    });
  };
  return {absl::StrCat("scaling and adding ", count), run};
}

Case ConvertCase(int count) {
  const auto run = [=](Fixture& fixture) {
    const float* x = fixture.FloatInput(count);
    const Values narrow = fixture.Output("to of Convert", count);
    float* wide = fixture.FloatOutput("fp32 to of Convert", count);
    fixture.Run([&](Device& device) {
      device.Convert(count, x, narrow);
      device.Convert(count, narrow, wide);
    });
  };
  return {absl::StrCat("converting ", count), run};
}

Case LinearCase(LinearShape shape) {
  const auto run = [=](Fixture& fixture) {
    const auto [rows, inputs, outputs] = shape;
    const ConstValues x = fixture.Input(rows * inputs);
    const LinearLayer layer = {fixture.Input(outputs * inputs), fixture.Input(outputs)};
    const ConstValues d_y = fixture.Input(rows * outputs);
    const Values y = fixture.Output("y of LinearForward", rows * outputs);
    const Values d_x = fixture.Output("d_x of LinearBackwardInput", rows * inputs);
    const Values d_x_added = fixture.InOut("d_x of LinearBackwardInput, adding", rows * inputs);
    const AffineGradient d_layer = {
        fixture.FloatInOut("d_weight of LinearBackwardWeights", outputs * inputs),
        fixture.FloatInOut("d_bias of LinearBackwardWeights", outputs)};
    const LinearLayer classifier = {layer.weight, fixture.FloatInput(outputs)};
    float* logits = fixture.FloatOutput("fp32 y of LinearForward", rows * outputs);
    const Values before = fixture.Output("before of LinearActivationForward", rows * outputs);
    const Values after = fixture.Output("after of LinearActivationForward", rows * outputs);
    const Values d_before = fixture.Output("d_before of LinearActivationBackward", rows * inputs);
    float* d_bias =
        fixture.AfterRounding(fixture.FloatInOut("d_bias of LinearActivationBackward", inputs));
    for (const Values sums : {y, Values(logits), before}) fixture.SumsProducts(sums, inputs);
    for (const Values sums : {d_x, d_x_added}) fixture.SumsProducts(sums, outputs);
    fixture.SumsProducts(d_layer.weight, rows);
    fixture.Run([&](Device& device) {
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
  const auto run = [=](Fixture& fixture) {
    // The inputs are wide enough to tell the two forms of GELU apart, and include ReLU's corner.
    std::vector<float> values = fixture.Random(count, 4);
    values.back() = 0;
    const ConstValues x = fixture.Input(std::move(values));
    const Values y = fixture.Output("y of ActivationForward", count);
    const Values in_place = fixture.InOut("y of ActivationForward, in place", count, 30);
    const Values gradient = fixture.InOut("gradient of ActivationBackward", count);
    fixture.Run([&](Device& device) {
      device.ActivationForward(activation, count, x, y);
      device.ActivationForward(activation, count, in_place, in_place);
      device.ActivationBackward(activation, count, x, gradient);
    });
  };
  return {absl::StrFormat("activation %d of %d values", static_cast<int>(activation), count), run};
}

Case DropoutCase(int rows, int columns, float rate) {
  const auto run = [=](Fixture& fixture) {
    const TokenMatrix matrix = MakeTokenMatrix(fixture, rows, columns);
    const ConstValues x = fixture.Input(rows * columns);
    const Values y = fixture.Output("y of ApplyDropout", rows * columns);
    const Values in_place = fixture.InOut("y of ApplyDropout, in place", rows * columns);
    fixture.Run([&](Device& device) {
      device.ApplyDropout(matrix, MakeDropout(rate), x, y);
      device.ApplyDropout(matrix, MakeDropout(rate), in_place, in_place);
    });
  };
  return {absl::StrFormat("dropout %g of %dx%d", rate, rows, columns), run};
}

Case LayerNormCase(int rows, int columns, float rate) {
  const auto run = [=](Fixture& fixture) {
    // Epsilon is large enough to show in the results, and to keep a row of two from a gradient of
    // zero.
    constexpr float kEpsilon = 0.05F;
    const int count = rows * columns;
    const TokenMatrix matrix = MakeTokenMatrix(fixture, rows, columns);
    const Dropout dropout = MakeDropout(rate);
    const Affine layer = {fixture.FloatInput(columns), fixture.FloatInput(columns)};
    for (const bool with_residual : {true, false}) {
      const ConstValues residual = with_residual ? fixture.Input(count) : ConstValues();
      const LayerNormState state = {
          fixture.InOut("normalized of LayerNormForward", count),
          fixture.FloatOutput("inverse_deviation of LayerNormForward", rows)};
      const ConstValues x = with_residual ? fixture.Input(count) : ConstValues(state.normalized);
      const Values y = fixture.Output("y of LayerNormForward", count);
      const Values gradient = fixture.InOut("gradient of LayerNormBackward", count);
      const Values d_x =
          with_residual ? fixture.Output("d_x of LayerNormBackward", count) : Values();
      const Values frozen = fixture.InOut("gradient of LayerNormBackward, with no d_layer", count);
      const AffineGradient d_layer = {
          fixture.AfterRounding(fixture.FloatInOut("d_weight of LayerNormBackward", columns)),
          fixture.FloatInOut("d_bias of LayerNormBackward", columns)};
      float* const d_input_bias = d_x ? fixture.AfterRounding(fixture.FloatInOut(
                                            "d_input_bias of LayerNormBackward", columns))
                                      : nullptr;
      fixture.Run([&](Device& device) {
        device.LayerNormForward(matrix, x, dropout, residual, layer, kEpsilon, state, y);
        device.LayerNormBackward(matrix, dropout, layer.weight, state, gradient, d_x, d_layer,
                                 d_input_bias);
        device.LayerNormBackward(matrix, dropout, layer.weight, state, frozen, nullptr, {},
                                 nullptr);
      });
    }
  };
  return {absl::StrFormat("layer norm of %dx%d, dropout %g", rows, columns, rate), run};
}

Case AttentionCase(const std::vector<int>& lengths, int heads, int head_size, float rate) {
  const auto run = [=](Fixture& fixture) {
    const std::vector<int32_t> offsets = OffsetsOf(lengths);
    const int sequences = static_cast<int>(lengths.size());
    const AttentionShape shape = {.sequences = sequences,
                                  .tokens = offsets.back(),
                                  .max_length = std::ranges::max(lengths),
                                  .heads = heads,
                                  .head_size = head_size,
                                  .offsets = fixture.Indices(offsets),
                                  .samples = fixture.Indices(Scattered(sequences, 100'000))};
    const int count = shape.tokens * heads * head_size;
    const ConstValues qkv = fixture.Input(3 * count, 2);
    const ConstValues d_context = fixture.Input(count);
    const AttentionState state = {
        fixture.Output("context of AttentionForward", count),
        fixture.FloatOutput("log_sum_exp of AttentionForward", shape.tokens * heads)};
    const Values d_qkv = fixture.Output("d_qkv of AttentionBackward", 3 * count);
    float* const d_bias = fixture.AfterRounding(
        fixture.FloatInOut("d_bias of AttentionBackward", 3 * heads * head_size));
    fixture.Run([&](Device& device) {
      device.AttentionForward(shape, qkv, MakeDropout(rate), state);
      device.AttentionBackward(shape, qkv, MakeDropout(rate), state, d_context, d_qkv, d_bias);
    });
  };
  return {absl::StrFormat("attention over lengths %s, %d heads of %d, dropout %g",
                          absl::StrJoin(lengths, " "), heads, head_size, rate),
          run};
}

}  // namespace shoal::conformance
