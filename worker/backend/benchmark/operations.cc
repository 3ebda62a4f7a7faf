#include "worker/backend/benchmark/operations.h"

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/backend/conformance/case_inputs.h"

namespace shoal::benchmark {
namespace {

using conformance::Scattered;

constexpr Dropout kDropout = {.rate = 0.1F};
constexpr Activation kGelu = Activation::kGelu;

// Adds operations of one shape to a list.
struct Adder {
  void operator()(std::string_view method, std::function<Operation::Call(Operands&)> prepare,
                  double flops = 0) const {
    list.push_back({absl::StrCat(method, " ", shape), flops, std::move(prepare)});
  }

  std::vector<Operation>& list;
  std::string shape;
};

void AddLinear(std::vector<Operation>& list, LinearShape shape, bool reads_gelu, bool feeds_gelu) {
  const Adder add = {list, absl::StrFormat("%dx%dx%d", shape.rows, shape.inputs, shape.outputs)};
  const int64_t inputs = int64_t{shape.rows} * shape.inputs;
  const int64_t outputs = int64_t{shape.rows} * shape.outputs;
  const int64_t weights = int64_t{shape.inputs} * shape.outputs;
  const double flops = 2.0 * shape.rows * static_cast<double>(weights);
  const auto forward = [=](Operands& make) {
    const LinearLayer layer = {make.Tensor(weights), make.Tensor(shape.outputs)};
    return [=, x = make.Tensor(inputs), y = make.Tensor(outputs)](Device& device) {
      device.LinearForward(shape, x, layer, y);
    };
  };
  const auto backward_input = [=](Operands& make) {
    return [=, d_y = make.Tensor(outputs), weight = make.Tensor(weights),
            d_x = make.Tensor(inputs)](Device& device) {
      device.LinearBackwardInput(shape, d_y, weight, WriteMode::kSet, d_x);
    };
  };
  // In a layer of BERT, other kernels sum the biases' gradients.
  const auto backward_weights = [=](Operands& make) {
    return [=, x = make.Tensor(inputs), d_y = make.Tensor(outputs),
            d_weight = make.Floats(weights, 2)](Device& device) {
      device.LinearBackwardWeights(shape, x, d_y, {d_weight, nullptr});
    };
  };
  const auto gelu_forward = [=](Operands& make) {
    const LinearLayer layer = {make.Tensor(weights), make.Tensor(shape.outputs)};
    return [=, x = make.Tensor(inputs), before = make.Tensor(outputs),
            after = make.Tensor(outputs)](Device& device) {
      device.LinearActivationForward(shape, x, layer, kGelu, before, after);
    };
  };
  const auto gelu_backward = [=](Operands& make) {
    return
        [=, d_y = make.Tensor(outputs), weight = make.Tensor(weights), before = make.Tensor(inputs),
         d_before = make.Tensor(inputs), d_bias = make.Floats(shape.inputs, 2)](Device& device) {
          device.LinearActivationBackward(shape, d_y, weight, kGelu, before, d_before, d_bias);
        };
  };
  add("LinearForward", forward, flops);
  add("LinearBackwardInput", backward_input, flops);
  add("LinearBackwardWeights", backward_weights, flops);
  if (feeds_gelu) add("LinearActivationForward", gelu_forward, flops);
  if (reads_gelu) add("LinearActivationBackward", gelu_backward, flops);
}

void AddAttention(std::vector<Operation>& list, const BertConfig& bert, int samples, int length) {
  const int heads = bert.num_attention_heads;
  const int head_size = bert.hidden_size / heads;
  const Adder add = {list, absl::StrFormat("%dx%dx%dx%d", samples, length, heads, head_size)};
  const int tokens = samples * length;
  const int64_t count = int64_t{tokens} * bert.hidden_size;
  for (const bool forward : {true, false}) {
    const auto prepare = [=](Operands& make) -> Operation::Call {
      const AttentionShape shape = {
          .sequences = samples,
          .tokens = tokens,
          .max_length = length,
          .heads = heads,
          .head_size = head_size,
          .offsets = make.Indices(conformance::OffsetsOf(std::vector<int>(samples, length))),
          .samples = make.Indices(Scattered(samples, tokens))};
      const Values qkv = make.Tensor(3 * count);
      const AttentionState state = {make.Tensor(count), make.Floats(int64_t{tokens} * heads)};
      if (forward) {
        return [=](Device& device) { device.AttentionForward(shape, qkv, kDropout, state); };
      }
      return [=, d_context = make.Tensor(count), d_qkv = make.Tensor(3 * count),
              d_bias = make.Floats(int64_t{3} * heads * head_size, 2)](Device& device) {
        device.AttentionBackward(shape, qkv, kDropout, state, d_context, d_qkv, d_bias);
      };
    };
    // The backward pass has four products, not counting the scores that it computes again.
    add(forward ? "AttentionForward" : "AttentionBackward", prepare,
        (forward ? 4.0 : 8.0) * length * static_cast<double>(count));
  }
}

void AddRowwise(std::vector<Operation>& list, const BertConfig& bert, int rows, int length) {
  const int columns = bert.hidden_size;
  const Adder add = {list, absl::StrFormat("%dx%d", rows, columns)};
  const int64_t count = int64_t{rows} * columns;
  const auto token_matrix = [=](Operands& make) {
    return TokenMatrix{rows, columns, make.Indices(Scattered(rows, rows)),
                       make.Indices(Scattered(rows, length))};
  };
  add("LayerNormForward", [=](Operands& make) {
    const Affine layer = {make.Floats(columns), make.Floats(columns)};
    const LayerNormState state = {make.Tensor(count), make.Floats(rows)};
    return [=, matrix = token_matrix(make), x = make.Tensor(count), residual = make.Tensor(count),
            y = make.Tensor(count)](Device& device) {
      device.LayerNormForward(matrix, x, kDropout, residual, layer, 1e-12F, state, y);
    };
  });
  add("LayerNormBackward", [=](Operands& make) {
    const AffineGradient d_layer = {make.Floats(columns, 2), make.Floats(columns, 2)};
    const LayerNormState state = {make.Tensor(count), make.Floats(rows)};
    return [=, matrix = token_matrix(make), weight = make.Floats(columns),
            gradient = make.Tensor(count, 2), d_x = make.Tensor(count),
            d_bias = make.Floats(columns, 2)](Device& device) {
      device.LayerNormBackward(matrix, kDropout, weight, state, gradient, d_x, d_layer, d_bias);
    };
  });
  add("ApplyDropout", [=](Operands& make) {
    return [matrix = token_matrix(make), x = make.Tensor(count), y = make.Tensor(count)](
               Device& device) { device.ApplyDropout(matrix, kDropout, x, y); };
  });
  add("GatherRows", [=](Operands& make) {
    return [=, table = make.Tensor(count), indices = make.Indices(Scattered(rows, rows)),
            y = make.Tensor(count)](Device& device) {
      device.GatherRows(rows, columns, table, indices, WriteMode::kSet, y);
    };
  });
  // One row of the word embeddings for each token counts as traffic. The other tables stay in
  // cache.
  const int words = bert.vocab_size;
  const double share = static_cast<double>(rows) / words;
  add("SumRows", [=](Operands& make) {
    const auto lookup = [&](int size, double passes) {
      return Lookup{make.Floats(int64_t{size} * columns, passes),
                    make.Indices(Scattered(rows, size))};
    };
    const std::array<Lookup, 3> lookups = {lookup(words, share), lookup(length, 1), lookup(2, 1)};
    return
        [=, y = make.Tensor(count)](Device& device) { device.SumRows(rows, columns, lookups, y); };
  });
  for (const int size : {words, length, 2}) {
    add(absl::StrCat("ScatterAddRows into ", size, " rows,"), [=](Operands& make) {
      return [=, x = make.Tensor(count), indices = make.Indices(Scattered(rows, size)),
              table = make.Floats(int64_t{size} * columns, size == words ? 2 * share : 2)](
                 Device& device) { device.ScatterAddRows(rows, columns, x, indices, table); };
    });
  }
}

void AddElementwise(std::vector<Operation>& list, int rows, int columns) {
  const Adder add = {list, absl::StrFormat("%dx%d", rows, columns)};
  const int64_t count = int64_t{rows} * columns;
  add("ActivationForward", [=](Operands& make) {
    return [=, x = make.Tensor(count), y = make.Tensor(count)](Device& device) {
      device.ActivationForward(kGelu, count, x, y);
    };
  });
  add("ActivationBackward", [=](Operands& make) {
    return [=, x = make.Tensor(count), gradient = make.Tensor(count, 2)](Device& device) {
      device.ActivationBackward(kGelu, count, x, gradient);
    };
  });
  add("Add", [=](Operands& make) {
    return [=, x = make.Tensor(count), y = make.Tensor(count, 2)](Device& device) {
      device.Add(count, x, y);
    };
  });
  add("Convert", [=](Operands& make) {
    return [=, x = make.Floats(count), y = make.Tensor(count)](Device& device) {
      device.Convert(count, x, y);
    };
  });
  add("Scale", [=](Operands& make) {
    return [=, x = make.Floats(count, 2)](Device& device) { device.Scale(count, -1, x); };
  });
  add("Zero", [=](Operands& make) {
    return [=, x = make.Floats(count)](Device& device) { device.Zero(x, count); };
  });
}

void AddDecoder(std::vector<Operation>& list, LinearShape shape) {
  const Adder add = {list, absl::StrFormat("%dx%dx%d", shape.rows, shape.inputs, shape.outputs)};
  const int64_t inputs = int64_t{shape.rows} * shape.inputs;
  const int64_t weights = int64_t{shape.inputs} * shape.outputs;
  const auto prepare = [=](Operands& make) {
    const Decoding call = {
        .shape = shape,
        .x = make.Tensor(inputs),
        .layer = {make.Tensor(weights), make.Tensor(shape.outputs)},
        .labels = make.Indices(Scattered(shape.rows, shape.outputs)),
        .logits = make.Tensor(int64_t{shape.rows} * Decoding::Padded(shape.outputs), 0),
        .losses = make.Floats(shape.rows),
        .d_layer = {make.Floats(weights, 2), make.Floats(shape.outputs, 2)},
        .d_x = make.Tensor(inputs)};
    return [=](Device& device) { device.Decode(call); };
  };
  add("Decode", prepare, 6.0 * shape.rows * static_cast<double>(weights));
}

// The losses of two classes for each token, of which one sample has `length`.
void AddLosses(std::vector<Operation>& list, int samples, int length) {
  const int rows = samples * length;
  const int64_t count = int64_t{2} * rows;
  const Adder add = {list, absl::StrCat(rows, "x2")};
  add("CrossEntropy", [=](Operands& make) {
    return [=, logits = make.Floats(count), labels = make.Indices(Scattered(rows, 2)),
            losses = make.Floats(rows), d_logits = make.Tensor(count)](Device& device) {
      device.CrossEntropy(rows, 2, logits, labels, losses, {d_logits, 1});
    };
  });
  add("SpanCrossEntropy", [=](Operands& make) {
    const int32_t* offsets =
        make.Indices(conformance::OffsetsOf(std::vector<int>(samples, length)));
    return [=, logits = make.Floats(count), labels = make.Indices(Scattered(2 * samples, length)),
            losses = make.Floats(samples), d_logits = make.Tensor(count)](Device& device) {
      device.SpanCrossEntropy(samples, offsets, logits, labels, losses, {d_logits, 1});
    };
  });
  add("MeanValueLoss", [=](Operands& make) {
    return [=, logits = make.Floats(count), values = make.Floats(count), losses = make.Floats(rows),
            d_logits = make.Tensor(count)](Device& device) {
      device.MeanValueLoss(ValueLoss::kSquaredError, rows, 2, logits, values, losses,
                           {d_logits, 1});
    };
  });
  add("ArgMax", [=](Operands& make) {
    return [=, x = make.Floats(count), choices = make.Indices(Scattered(rows, 2))](Device& device) {
      device.ArgMax(rows, 2, x, choices);
    };
  });
}

std::string Extents(ImageShape shape) {
  return absl::StrFormat("%dx%dx%dx%d", shape.count, shape.height, shape.width, shape.channels);
}

void AddConvolution(std::vector<Operation>& list, ConvolutionShape shape) {
  const Adder add = {list,
                     absl::StrCat(Extents(shape.input), shape.depthwise ? ", depthwise" : "")};
  const int64_t inputs = shape.input.elements();
  const int64_t outputs = shape.output().elements();
  const double flops =
      2.0 * static_cast<double>(outputs) * shape.filter_channels() * shape.kernel * shape.kernel;
  const auto forward = [=](Operands& make) {
    return [=, x = make.Tensor(inputs), weight = make.Floats(shape.weights()),
            y = make.Tensor(outputs)](Device& device) {
      device.ConvolutionForward(shape, x, {weight, nullptr}, y);
    };
  };
  const auto backward_input = [=](Operands& make) {
    return [=, d_y = make.Tensor(outputs), weight = make.Floats(shape.weights()),
            d_x = make.Tensor(inputs)](Device& device) {
      device.ConvolutionBackwardInput(shape, d_y, weight, WriteMode::kSet, d_x);
    };
  };
  const auto backward_weights = [=](Operands& make) {
    return [=, x = make.Tensor(inputs), d_y = make.Tensor(outputs),
            d_weight = make.Floats(shape.weights(), 2)](Device& device) {
      device.ConvolutionBackwardWeights(shape, x, d_y, {d_weight, nullptr});
    };
  };
  add("ConvolutionForward", forward, flops);
  add("ConvolutionBackwardInput", backward_input, flops);
  add("ConvolutionBackwardWeights", backward_weights, flops);
}

void AddImages(std::vector<Operation>& list, ImageShape shape) {
  const Adder add = {list, Extents(shape)};
  const int64_t count = shape.elements();
  const int channels = shape.channels;
  const auto batch_norm = [=](Operands& make) {
    // The bits of 1.0F make variances that have a root.
    const auto* ones = reinterpret_cast<const float*>(
        make.Indices(std::vector<int32_t>(channels, std::bit_cast<int32_t>(1.0F))));
    return BatchNorm{.shape = shape,
                     .x = make.Tensor(count),
                     .statistics = {make.Floats(channels), ones},
                     .statistics_are_of_x = true,
                     .layer = {make.Floats(channels), make.Floats(channels)},
                     .clamp = kRelu};
  };
  add("BatchStatistics", [=](Operands& make) {
    const MeanAndVariance<float> statistics = {make.Floats(channels), make.Floats(channels)};
    return [=, x = make.Tensor(count)](Device& device) {
      device.BatchStatistics(shape, x, statistics, 1, {});
    };
  });
  add("BatchNormForward", [=](Operands& make) {
    return [norm = batch_norm(make), y = make.Tensor(count)](Device& device) {
      device.BatchNormForward(norm, {}, y);
    };
  });
  add("BatchNormBackward", [=](Operands& make) {
    const AffineGradient d_layer = {make.Floats(channels, 2), make.Floats(channels, 2)};
    return [=, norm = batch_norm(make), d_y = make.Tensor(count), d_x = make.Tensor(count)](
               Device& device) { device.BatchNormBackward(norm, {}, d_y, d_x, d_layer); };
  });
  const PoolShape pool = {.input = shape, .window = 3, .stride = 2, .padding = 1};
  add("MaxPoolForward", [=](Operands& make) {
    return [=, x = make.Tensor(count), y = make.Tensor(pool.output().elements())](Device& device) {
      device.MaxPoolForward(pool, x, y);
    };
  });
  add("MaxPoolBackward", [=](Operands& make) {
    return
        [=, x = make.Tensor(count), d_y = make.Tensor(pool.output().elements()),
         d_x = make.Tensor(count)](Device& device) { device.MaxPoolBackward(pool, x, d_y, d_x); };
  });
  const int64_t means = int64_t{shape.count} * channels;
  add("AveragePoolForward", [=](Operands& make) {
    return [=, x = make.Tensor(count), y = make.Tensor(means)](Device& device) {
      device.AveragePoolForward(shape, x, y);
    };
  });
  add("AveragePoolBackward", [=](Operands& make) {
    return [=, d_y = make.Tensor(means), d_x = make.Tensor(count)](Device& device) {
      device.AveragePoolBackward(shape, d_y, d_x);
    };
  });
  // A network's input has four times the side of its first stage.
  const ImageShape rgb = {shape.count, 4 * shape.height, 4 * shape.width, 3};
  Adder{list, Extents(rgb)}("ScalePixels", [=](Operands& make) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(make.Floats(rgb.elements() / 4));
    return [=, y = make.Tensor(rgb.elements())](Device& device) {
      device.ScalePixels(rgb, bytes, {}, y);
    };
  });
}

}  // namespace

std::vector<Operation> ListOperations(const Sizes& sizes) {
  std::vector<Operation> list;
  const BertConfig& bert = sizes.bert;
  const int hidden = bert.hidden_size;
  const int inner = bert.intermediate_size;
  for (const int samples : sizes.samples) {
    const int rows = samples * sizes.length;
    for (const auto& [inputs, outputs] :
         {std::pair(hidden, 3 * hidden), {hidden, hidden}, {hidden, inner}, {inner, hidden}}) {
      AddLinear(list, {rows, inputs, outputs}, /*reads_gelu=*/inputs == inner,
                /*feeds_gelu=*/outputs == inner);
    }
    AddAttention(list, bert, samples, sizes.length);
    AddRowwise(list, bert, rows, sizes.length);
    AddElementwise(list, rows, inner);
  }
  // In 16 bits, the masked LM decodes so many rows at a time.
  AddDecoder(list, {4 * hidden, hidden, bert.vocab_size});
  AddLosses(list, sizes.samples.front(), sizes.length);
  for (const bool depthwise : {false, true}) {
    AddConvolution(list, {.input = sizes.images,
                          .filters = sizes.images.channels,
                          .kernel = 3,
                          .padding = 1,
                          .depthwise = depthwise});
  }
  AddImages(list, sizes.images);
  return list;
}

}  // namespace shoal::benchmark
