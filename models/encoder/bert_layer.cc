#include "models/encoder/bert_layer.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "models/encoder/bert_variants.h"

namespace shoal::encoder {
namespace {

// The three weights lie back to back, as do the three biases, so that they are one product.
AffinePlace AddQueryKeyValue(const std::string& prefix, const LayerNames& names, int hidden,
                             ParameterList& parameters) {
  const auto add_three = [&](const char* suffix, const std::vector<int64_t>& shape) {
    const int64_t begin = parameters.total_size();
    for (const std::string_view name : names.query_key_value) {
      AddTensor(absl::StrCat(prefix, name, suffix), shape, parameters);
    }
    return TensorPlace{&parameters, {begin, parameters.total_size()}};
  };
  return {.weight = add_three(".weight", {hidden, hidden}), .bias = add_three(".bias", {hidden})};
}

// The joint product gives query, key and value a gradient if any trains, so this clears the frozen.
void ClearFrozenThirds(const Pass& pass, const TensorPlace& three) {
  if (!three.trains()) return;
  const int64_t size = three.range.size() / 3;
  for (int64_t begin = three.range.begin; begin < three.range.end; begin += size) {
    if (!three.parameters->Trains(begin, begin + size)) {
      pass.device->Zero(pass.gradient + begin, size);
    }
  }
}

// As LinearBackward, for a layer whose bias has its gradient from the operation that wrote `d_y`.
bool LinearBackwardWithoutBias(const Pass& pass, LinearShape shape, const AffinePlace& layer,
                               ConstValues x, ConstValues d_y, WriteMode mode, Values d_x) {
  pass.device->LinearBackwardWeights(shape, x, d_y, {layer.weight.GradientIn(pass), nullptr});
  if (!layer.trains_before()) return false;
  pass.device->LinearBackwardInput(shape, d_y, layer.weight.MatrixIn(pass), mode, d_x);
  return true;
}

// Returns the wanted rows of `all`, gathered into `buffer` if they are not all of them.
ConstValues Select(Device& device, const TokenSelection& wanted, ConstValues all, Values buffer) {
  if (wanted.tokens == nullptr) return all;
  device.GatherRows(wanted.matrix.rows, wanted.matrix.columns, all, wanted.tokens, WriteMode::kSet,
                    buffer);
  return buffer;
}

// The backward pass of a Select that gathered.
void Spread(Device& device, const TokenSelection& wanted, int tokens, ConstValues d_wanted,
            Values d_all) {
  device.Zero(d_all, int64_t{tokens} * wanted.matrix.columns);
  device.ScatterAddRows(wanted.matrix.rows, wanted.matrix.columns, d_wanted, wanted.tokens, d_all);
}

}  // namespace

BertLayer::Activations::Activations(const BertConfig& config, int64_t tokens, Arena& arena)
    : qkv(arena.TakeValues(tokens, 3 * config.hidden_size)),
      attention{arena.TakeValues(tokens, config.hidden_size),
                arena.Take<float>(tokens, config.num_attention_heads)},
      attention_norm{arena.TakeValues(tokens, config.hidden_size), arena.Take<float>(tokens)},
      attended(arena.TakeValues(tokens, config.hidden_size)),
      expanded(arena.TakeValues(tokens, config.intermediate_size)),
      activated(arena.TakeValues(tokens, config.intermediate_size)),
      output_norm{arena.TakeValues(tokens, config.hidden_size), arena.Take<float>(tokens)},
      output(arena.TakeValues(tokens, config.hidden_size)) {}

BertLayer::Scratch::Scratch(const BertConfig& config, int64_t tokens, int64_t wanted_rows,
                            Arena& arena)
    : wanted_input(arena.TakeValues(wanted_rows, config.hidden_size)),
      wanted_context(arena.TakeValues(wanted_rows, config.hidden_size)),
      d_narrow(arena.TakeValues(tokens, config.hidden_size)),
      d_context(arena.TakeValues(tokens, config.hidden_size)),
      d_wide(arena.TakeValues(tokens, std::max(config.intermediate_size, 3 * config.hidden_size))) {
}

BertLayer::BertLayer(const BertConfig& config, int index, ParameterList& parameters)
    : config_(config), index_(index) {
  const VariantTraits& traits = TraitsOf(config.variant);
  const LayerNames& names = traits.layer;
  const std::string prefix = absl::StrCat(traits.base, names.stack, index, ".");
  const auto add = [&](std::string_view name, const std::vector<int64_t>& shape) {
    return AddAffine(absl::StrCat(prefix, name), shape, parameters);
  };
  const int hidden = config.hidden_size;
  const int intermediate = config.intermediate_size;
  qkv_ = AddQueryKeyValue(prefix, names, hidden, parameters);
  attention_output_ = add(names.attention_output, {hidden, hidden});
  attention_norm_ = add(names.attention_norm, {hidden});
  expansion_ = add(names.expansion, {intermediate, hidden});
  contraction_ = add(names.contraction, {hidden, intermediate});
  output_norm_ = add(names.output_norm, {hidden});
}

void BertLayer::Forward(const Call& call) const {
  const Pass& pass = call.pass;
  Device& device = *pass.device;
  const Activations& saved = call.activations;
  const AttentionShape attention = AttentionOf(call);
  const TokenMatrix matrix = call.wanted.matrix;
  const int hidden = config_.hidden_size;
  const int intermediate = config_.intermediate_size;

  const ProfileRange range(device, "layer forward");
  device.LinearForward({attention.tokens, hidden, 3 * hidden}, call.input, qkv_.LinearIn(pass),
                       saved.qkv);
  device.AttentionForward(attention, saved.qkv, DropoutAt(call, kProbabilitySite), saved.attention);
  ConstValues input = Select(device, call.wanted, call.input, call.scratch.wanted_input);
  ConstValues context =
      Select(device, call.wanted, saved.attention.context, call.scratch.wanted_context);
  device.LinearForward({matrix.rows, hidden, hidden}, context, attention_output_.LinearIn(pass),
                       saved.attention_norm.normalized);
  device.LayerNormForward(matrix, saved.attention_norm.normalized,
                          DropoutAt(call, kAttentionOutputSite), input, attention_norm_.In(pass),
                          config_.layer_norm_eps, saved.attention_norm, saved.attended);

  device.LinearActivationForward({matrix.rows, hidden, intermediate}, saved.attended,
                                 expansion_.LinearIn(pass), config_.hidden_act, saved.expanded,
                                 saved.activated);
  device.LinearForward({matrix.rows, intermediate, hidden}, saved.activated,
                       contraction_.LinearIn(pass), saved.output_norm.normalized);
  device.LayerNormForward(
      matrix, saved.output_norm.normalized, DropoutAt(call, kFeedForwardOutputSite), saved.attended,
      output_norm_.In(pass), config_.layer_norm_eps, saved.output_norm, saved.output);
}

// The gradient follows the residual path down the layer, and each branch adds to it.
void BertLayer::Backward(const Call& call, Values d_output, Values d_input) const {
  const ProfileRange range(*call.pass.device, "layer backward");
  if (FeedForwardBackward(call, d_output)) {
    expansion_.weight.ReleaseFromHere(call.pass);
    AttentionBackward(call, d_output, d_input);
  }
  qkv_.weight.ReleaseFromHere(call.pass);
}

double BertLayer::TrainingFlops(int tokens, int wanted_rows, double token_pairs) const {
  const int hidden = config_.hidden_size;
  const int intermediate = config_.intermediate_size;
  // The scores and the context, then the gradients of both factors of each.
  const int attention_products = attention_output_.trains_before() ? 6 : 2;
  return LinearFlops({tokens, hidden, 3 * hidden}, qkv_) +
         2 * token_pairs * hidden * attention_products +
         LinearFlops({wanted_rows, hidden, hidden}, attention_output_) +
         LinearFlops({wanted_rows, hidden, intermediate}, expansion_) +
         LinearFlops({wanted_rows, intermediate, hidden}, contraction_);
}

bool BertLayer::FeedForwardBackward(const Call& call, Values d_output) const {
  const Pass& pass = call.pass;
  Device& device = *pass.device;
  const Activations& saved = call.activations;
  const Scratch& scratch = call.scratch;
  const TokenMatrix matrix = call.wanted.matrix;
  const int hidden = config_.hidden_size;
  const int intermediate = config_.intermediate_size;

  const AffineGradient d_contraction = contraction_.GradientIn(pass);
  device.LayerNormBackward(matrix, DropoutAt(call, kFeedForwardOutputSite),
                           output_norm_.weight.In(pass), saved.output_norm, d_output,
                           scratch.d_narrow, output_norm_.GradientIn(pass), d_contraction.bias);
  const LinearShape contraction = {matrix.rows, intermediate, hidden};
  device.LinearBackwardWeights(contraction, saved.activated, scratch.d_narrow,
                               {d_contraction.weight, nullptr});
  if (!contraction_.trains_before()) return false;
  const AffineGradient d_expansion = expansion_.GradientIn(pass);
  device.LinearActivationBackward(contraction, scratch.d_narrow, contraction_.weight.MatrixIn(pass),
                                  config_.hidden_act, saved.expanded, scratch.d_wide,
                                  d_expansion.bias);
  const LinearShape expansion = {matrix.rows, hidden, intermediate};
  device.LinearBackwardWeights(expansion, saved.attended, scratch.d_wide,
                               {d_expansion.weight, nullptr});
  if (!expansion_.trains_before()) return false;
  device.LinearBackwardInput(expansion, scratch.d_wide, expansion_.weight.MatrixIn(pass),
                             WriteMode::kAdd, d_output);
  return true;
}

void BertLayer::AttentionBackward(const Call& call, Values d_attended, Values d_input) const {
  const Pass& pass = call.pass;
  Device& device = *pass.device;
  const Activations& saved = call.activations;
  const Scratch& scratch = call.scratch;
  const AttentionShape attention = AttentionOf(call);
  const TokenMatrix matrix = call.wanted.matrix;
  const int hidden = config_.hidden_size;
  const bool selects = call.wanted.tokens != nullptr;

  device.LayerNormBackward(matrix, DropoutAt(call, kAttentionOutputSite),
                           attention_norm_.weight.In(pass), saved.attention_norm, d_attended,
                           scratch.d_narrow, attention_norm_.GradientIn(pass),
                           attention_output_.bias.GradientIn(pass));
  if (!LinearBackwardWithoutBias(pass, {matrix.rows, hidden, hidden}, attention_output_,
                                 selects ? scratch.wanted_context : saved.attention.context,
                                 scratch.d_narrow, WriteMode::kSet,
                                 selects ? scratch.d_wide : scratch.d_context)) {
    return;
  }
  if (selects) {
    Spread(device, call.wanted, attention.tokens, scratch.d_wide, scratch.d_context);
    Spread(device, call.wanted, attention.tokens, d_attended, d_input);
  }
  device.AttentionBackward(attention, saved.qkv, DropoutAt(call, kProbabilitySite), saved.attention,
                           scratch.d_context, scratch.d_wide, qkv_.bias.GradientIn(pass));
  LinearBackwardWithoutBias(pass, {attention.tokens, hidden, 3 * hidden}, qkv_, call.input,
                            scratch.d_wide, WriteMode::kAdd, d_input);
  ClearFrozenThirds(pass, qkv_.weight);
  ClearFrozenThirds(pass, qkv_.bias);
}

AttentionShape BertLayer::AttentionOf(const Call& call) const {
  return call.text.Attention(config_.num_attention_heads,
                             config_.hidden_size / config_.num_attention_heads);
}

Dropout BertLayer::DropoutAt(const Call& call, BertDropoutSite site) const {
  if (site == kAttentionOutputSite && !TraitsOf(config_.variant).drops_attention_output) return {};
  const float rate =
      site == kProbabilitySite ? config_.attention_probs_dropout_prob : config_.hidden_dropout_prob;
  return DropoutFor(call.pass, rate, site + index_ * kSitesPerLayer);
}

}  // namespace shoal::encoder
