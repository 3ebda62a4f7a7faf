#include "models/encoder/bert_encoder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "models/encoder/bert_variants.h"
#include "models/initialization.h"

namespace shoal::encoder {
namespace {

size_t LayerBytes(const BertConfig& config, int64_t rows, Dtype dtype) {
  Arena arena(dtype);
  [[maybe_unused]] const BertLayer::Activations activations(config, rows, arena);
  return arena.used();
}

// Layers that have no backward pass alternate between these slots, which stay in the cache.
constexpr int kSharedSlots = 2;

int SlotOf(int layer, int idle_layers) {
  if (layer < idle_layers) return layer % kSharedSlots;
  return std::min(idle_layers, kSharedSlots) + layer - idle_layers;
}

// Each output is as well aligned as in a slot, since libraries choose their kernels by that.
int64_t OutputStride(int64_t rows, int hidden) {
  constexpr auto kGrain = static_cast<int64_t>(Arena::kAlignment);
  return (rows * hidden + kGrain - 1) / kGrain * kGrain;
}

// Each pair of columns is the sine and the cosine of the row's number at one frequency.
void FillSinusoids(int columns, absl::Span<float> table) {
  constexpr double kLongestWave = 10000;
  for (int column = 0; column < columns; ++column) {
    const double wave = std::pow(kLongestWave, static_cast<double>(column - column % 2) / columns);
    for (int64_t row = 0; row < std::ssize(table) / columns; ++row) {
      const double angle = static_cast<double>(row) / wave;
      table[row * columns + column] =
          static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
}

}  // namespace

BertEncoder::BertEncoder(const BertConfig& config, ParameterList& parameters) : config_(config) {
  CHECK_GE(config.num_hidden_layers, 1);
  CHECK_EQ(config.hidden_size % config.num_attention_heads, 0);
  CHECK_LT(config.pad_token_id, config.vocab_size);
  const int hidden = config.hidden_size;
  if (const std::optional<int32_t> pad = pad_position()) {
    CHECK_GE(*pad, 0);
    CHECK_LT(*pad, config.max_position_embeddings);
  }
  const std::string prefix = absl::StrCat(TraitsOf(config.variant).base, "embeddings.");
  const auto add_table = [&](const char* kind, int rows) {
    return AddTensor(prefix + kind + "_embeddings.weight", {rows, hidden}, parameters);
  };
  word_embeddings_ = add_table("word", config.vocab_size);
  position_embeddings_ = add_table("position", config.max_position_embeddings);
  if (config.type_vocab_size > 0) {
    type_embeddings_ = add_table("token_type", config.type_vocab_size);
  }
  embedding_norm_ = AddAffine(prefix + "LayerNorm", {hidden}, parameters);
  layers_.reserve(config.num_hidden_layers);
  for (int i = 0; i < config.num_hidden_layers; ++i) layers_.emplace_back(config, i, parameters);
}

void BertEncoder::InitializeWeights(const ParameterList& parameters, uint64_t seed,
                                    absl::Span<float> weights) const {
  for (const Parameter& tensor : parameters.tensors()) {
    if (tensor.shape.size() > 1) {
      FillNormal(seed, tensor, config_.initializer_range, weights);
    } else {
      // A weight with one dimension is that of a normalisation.
      FillConstant(tensor, tensor.name.ends_with(".weight") ? 1 : 0, weights);
    }
  }
  const auto clear_pad_row = [&](const TensorPlace& table) {
    const int64_t hidden = config_.hidden_size;
    const int64_t row = table.range.begin + config_.pad_token_id * hidden;
    std::ranges::fill(weights.subspan(row, hidden), 0);
  };
  if (config_.pad_token_id >= 0) clear_pad_row(word_embeddings_);
  if (pad_position()) clear_pad_row(position_embeddings_);
  if (config_.sinusoidal_pos_embds) {
    const FlatRange table = position_embeddings_.range;
    FillSinusoids(config_.hidden_size, weights.subspan(table.begin, table.size()));
  }
}

std::optional<int32_t> BertEncoder::pad_position() const {
  if (!TraitsOf(config_.variant).positions_follow_pad) return std::nullopt;
  return config_.pad_token_id;
}

BertEncoder::Buffers BertEncoder::LayOut(TextSize size, WantedTokens wanted, bool recompute,
                                         Arena& arena) const {
  const int hidden = config_.hidden_size;
  const int64_t rows = std::max<int64_t>(size.tokens, size.Rows(wanted));
  const int64_t gathered_rows = wanted == WantedTokens::kAll ? 0 : size.Rows(wanted);
  const int idle_layers = static_cast<int>(
      std::ranges::partition_point(layers_, std::not_fn(&BertLayer::needs_backward)) -
      layers_.begin());
  const int slots = std::min(idle_layers, kSharedSlots) + config_.num_hidden_layers - idle_layers;
  const size_t layer_bytes = LayerBytes(config_, rows, arena.dtype());
  return {.rows = rows,
          .idle_layers = idle_layers,
          .embedding_norm = {arena.TakeValues(rows, hidden), arena.Take<float>(rows)},
          .embedded = arena.TakeValues(rows, hidden),
          .d_hidden = arena.TakeValues(rows, hidden),
          .scratch = BertLayer::Scratch(config_, rows, gathered_rows, arena),
          .layer_bytes = layer_bytes,
          .layers = arena.Take<std::byte>(recompute ? 1 : slots, layer_bytes),
          .outputs = recompute ? arena.TakeValues(slots, OutputStride(rows, hidden)) : Values()};
}

ConstValues BertEncoder::Forward(const Call& call) const {
  EmbeddingsForward(call);
  const int count = config_.num_hidden_layers;
  for (int i = 0; i < count; ++i) layers_[i].Forward(LayerCall(call, i));
  return ActivationsOf(call, count - 1).output;
}

void BertEncoder::Backward(const Call& call, Values d_output) const {
  const Values d_hidden = call.wanted.tokens == nullptr ? d_output : call.buffers.d_hidden;
  for (int i = config_.num_hidden_layers - 1; i >= call.buffers.idle_layers; --i) {
    if (call.buffers.outputs && &layers_[i] != &layers_.back()) {
      layers_[i].Forward(LayerCall(call, i));
    }
    layers_[i].Backward(LayerCall(call, i), d_output, d_hidden);
    d_output = d_hidden;
  }
  if (embedding_norm_.trains_here_or_before()) EmbeddingsBackward(call, d_hidden);
}

double BertEncoder::TrainingFlops(const Batch& batch, int wanted_rows) const {
  double token_pairs = 0;
  for (int i = 0; i < batch.size(); ++i) {
    const double length = batch.offsets[i + 1] - batch.offsets[i];
    token_pairs += length * length;
  }
  const int tokens = batch.offsets.back();
  double flops = 0;
  for (const BertLayer& layer : layers_) {
    flops +=
        layer.TrainingFlops(tokens, &layer == &layers_.back() ? wanted_rows : tokens, token_pairs);
  }
  return flops;
}

void BertEncoder::SumEmbeddings(const Call& call, Values sum) const {
  const Pass& pass = call.pass;
  const int rows = call.text.size().tokens;
  const int hidden = config_.hidden_size;
  const Lookup words = {word_embeddings_.In(pass), call.text.token_ids()};
  const Lookup positions = {position_embeddings_.In(pass), call.text.position_rows()};
  if (type_embeddings_) {
    const Lookup types = {type_embeddings_->In(pass), call.text.token_types()};
    pass.device->SumRows(rows, hidden, {words, types, positions}, sum);
    return;
  }
  pass.device->GatherRows(rows, hidden, words.table, words.indices, WriteMode::kSet, sum);
  pass.device->GatherRows(rows, hidden, positions.table, positions.indices, WriteMode::kAdd, sum);
}

void BertEncoder::EmbeddingsForward(const Call& call) const {
  const Pass& pass = call.pass;
  Device& device = *pass.device;
  const Buffers& buffers = call.buffers;
  const TokenMatrix matrix = call.text.AllTokens(config_.hidden_size);
  const Values sum = buffers.embedding_norm.normalized;
  const ProfileRange range(device, "embeddings forward");
  SumEmbeddings(call, sum);
  // Here, unlike in the layers, dropout follows normalisation.
  device.LayerNormForward(matrix, sum, Dropout{}, nullptr, embedding_norm_.In(pass),
                          config_.layer_norm_eps, buffers.embedding_norm, buffers.embedded);
  const Dropout dropout = DropoutFor(pass, config_.hidden_dropout_prob, kEmbeddingSite);
  if (dropout.rate > 0) device.ApplyDropout(matrix, dropout, buffers.embedded, buffers.embedded);
}

void BertEncoder::EmbeddingsBackward(const Call& call, Values gradient) const {
  const Pass& pass = call.pass;
  Device& device = *pass.device;
  const TokenMatrix matrix = call.text.AllTokens(config_.hidden_size);
  const ProfileRange range(device, "embeddings backward");
  const Dropout dropout = DropoutFor(pass, config_.hidden_dropout_prob, kEmbeddingSite);
  if (dropout.rate > 0) device.ApplyDropout(matrix, dropout, gradient, gradient);
  device.LayerNormBackward(matrix, Dropout{}, embedding_norm_.weight.In(pass),
                           call.buffers.embedding_norm, gradient, nullptr,
                           embedding_norm_.GradientIn(pass), nullptr);
  const auto scatter = [&](const TensorPlace& table, const int32_t* indices) {
    if (!table.trains()) return;
    device.ScatterAddRows(matrix.rows, matrix.columns, gradient, indices, table.GradientIn(pass));
  };
  if (!pad_position()) scatter(position_embeddings_, call.text.position_rows());
  if (type_embeddings_) scatter(*type_embeddings_, call.text.token_types());
  // The pad token's rows get no gradient. Packed text has that token only where the text spells it,
  // or where the model's pad_token_id is that of another token.
  for (int64_t token = 0; token < matrix.rows; ++token) {
    if (call.batch.token_ids[token] == config_.pad_token_id) {
      device.Zero(gradient + token * matrix.columns, matrix.columns);
    }
  }
  if (pad_position()) scatter(position_embeddings_, call.text.position_rows());
  scatter(word_embeddings_, call.text.token_ids());
}

BertLayer::Activations BertEncoder::ActivationsOf(const Call& call, int layer) const {
  const int idle_layers = call.pass.trains() ? call.buffers.idle_layers : config_.num_hidden_layers;
  const Buffers& buffers = call.buffers;
  const int slot = SlotOf(layer, idle_layers);
  Arena arena(call.pass.storage.dtype,
              buffers.layers + (buffers.outputs ? 0 : slot) * buffers.layer_bytes);
  BertLayer::Activations activations(config_, buffers.rows, arena);
  if (buffers.outputs) {
    activations.output = buffers.outputs + slot * OutputStride(buffers.rows, config_.hidden_size);
  }
  return activations;
}

BertLayer::Call BertEncoder::LayerCall(const Call& call, int layer) const {
  const TokenSelection all = call.text.Select(WantedTokens::kAll, config_.hidden_size);
  return {.pass = call.pass,
          .text = call.text,
          .wanted = layer == config_.num_hidden_layers - 1 ? call.wanted : all,
          .input = layer == 0 ? call.buffers.embedded : ActivationsOf(call, layer - 1).output,
          .activations = ActivationsOf(call, layer),
          .scratch = call.buffers.scratch};
}

}  // namespace shoal::encoder
