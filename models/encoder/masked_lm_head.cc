#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "models/encoder/bert_variants.h"
#include "models/encoder/head.h"

namespace shoal::encoder {
namespace {

class MaskedLmHead final : public Head {
 public:
  MaskedLmHead(const BertConfig& config, const TensorPlace& word_embeddings,
               ParameterList& parameters)
      : config_(config),
        traits_(TraitsOf(config.variant).masked_lm),
        activation_(traits_.activation.value_or(config.hidden_act)),
        dense_(
            AddAffine(Name(traits_.dense), {config.hidden_size, config.hidden_size}, parameters)),
        norm_(AddAffine(Name(traits_.norm), {config.hidden_size}, parameters)),
        decoder_{word_embeddings,
                 AddTensor(Name(traits_.decoder_bias), {config.vocab_size}, parameters)} {}

  WantedTokens wanted() const override { return WantedTokens::kTargets; }
  void Measure(TextSize size, Arena& arena) const override { LayOut(size, arena); }

  double TrainingFlops(int rows) const override {
    const int hidden = config_.hidden_size;
    const int decoder_products =
        1 + (decoder_.weight.trains() ? 1 : 0) + (norm_.trains_here_or_before() ? 1 : 0);
    return LinearFlops({rows, hidden, hidden}, dense_) +
           2.0 * rows * hidden * config_.vocab_size * decoder_products;
  }

  void Run(const Call& call, Arena& arena) const override {
    const Pass& pass = call.pass;
    Device& device = *pass.device;
    const Buffers buffers = LayOut(call.text.size(), arena);
    const int rows = call.matrix.rows;
    const int hidden = config_.hidden_size;
    const LinearShape shape = {rows, hidden, hidden};
    const int64_t count = int64_t{rows} * hidden;

    Upload(pass, call.batch.labels, rows, buffers.labels);
    device.LinearForward(shape, call.x, dense_.LinearIn(pass), buffers.projected);
    device.ActivationForward(activation_, count, buffers.projected, buffers.norm.normalized);
    device.LayerNormForward(call.matrix, buffers.norm.normalized, Dropout{}, nullptr,
                            norm_.In(pass), config_.layer_norm_eps, buffers.norm,
                            buffers.transformed);
    const int block_rows = BlockRows(arena.dtype());
    for (int first = 0; first < rows; first += block_rows) {
      Decode(pass, buffers, first, std::min(block_rows, rows - first));
    }
    Download(pass, buffers.losses, rows, call.outputs.losses);
    if (!pass.trains()) return Download(pass, buffers.choices, rows, call.outputs.choices);

    if (!norm_.trains_here_or_before()) return;
    device.LayerNormBackward(call.matrix, Dropout{}, norm_.weight.In(pass), buffers.norm,
                             buffers.transformed, nullptr, norm_.GradientIn(pass), nullptr);
    device.ActivationBackward(activation_, count, buffers.projected, buffers.transformed);
    LinearBackward(pass, shape, dense_, call.x, buffers.transformed, WriteMode::kSet, call.d_x);
  }

 private:
  struct Buffers {
    int32_t* labels;
    Values projected;
    LayerNormState norm;
    Values transformed;  // In training, Decode turns it into its gradient.
    Values logits;       // The logits of one block of rows.
    float* losses;
    int32_t* choices;
  };

  std::string Name(std::string_view part) const { return absl::StrCat(traits_.prefix, part); }

  // A block's logits take as much memory as the word embeddings, which each block has to read.
  // Tensor cores do so much more for each byte read that they need longer blocks.
  int BlockRows(Dtype dtype) const { return config_.hidden_size * (dtype == Dtype::kFp32 ? 1 : 4); }

  Buffers LayOut(TextSize size, Arena& arena) const {
    const int rows = size.targets;
    const int hidden = config_.hidden_size;
    return {.labels = arena.Take<int32_t>(rows),
            .projected = arena.TakeValues(rows, hidden),
            .norm = {arena.TakeValues(rows, hidden), arena.Take<float>(rows)},
            .transformed = arena.TakeValues(rows, hidden),
            .logits = arena.TakeValues(std::min(rows, BlockRows(arena.dtype())),
                                       Decoding::Padded(config_.vocab_size)),
            .losses = arena.Take<float>(rows),
            .choices = arena.Take<int32_t>(rows)};
  }

  // Both passes of the decoder and the loss for one block of rows, whose logits are then given up.
  void Decode(const Pass& pass, const Buffers& buffers, int64_t first, int rows) const {
    const Values x = buffers.transformed + first * config_.hidden_size;
    pass.device->Decode({.shape = {rows, config_.hidden_size, config_.vocab_size},
                         .x = x,
                         .layer = decoder_.LinearIn(pass),
                         .labels = buffers.labels + first,
                         .logits = buffers.logits,
                         .losses = buffers.losses + first,
                         .choices = pass.trains() ? nullptr : buffers.choices + first,
                         .factor = pass.loss_scale,
                         .d_layer = pass.trains() ? decoder_.GradientIn(pass) : AffineGradient{},
                         .d_x = norm_.trains_here_or_before() ? x : Values()});
  }

  BertConfig config_;
  MaskedLmTraits traits_;
  Activation activation_;
  AffinePlace dense_;
  AffinePlace norm_;
  AffinePlace decoder_;
};

}  // namespace

std::unique_ptr<Head> MakeMaskedLmHead(const BertConfig& config, const TensorPlace& word_embeddings,
                                       ParameterList& parameters) {
  return std::make_unique<MaskedLmHead>(config, word_embeddings, parameters);
}

}  // namespace shoal::encoder
