#include "models/encoder/bert_layer.h"
#include "models/encoder/head.h"
#include "models/layers.h"

namespace shoal::encoder {
namespace {

constexpr int kSpanEnds = 2;

class SpanHead final : public Head {
 public:
  SpanHead(const BertConfig& config, ParameterList& parameters)
      : hidden_(config.hidden_size),
        dropout_rate_(config.qa_dropout),
        dense_(AddAffine("qa_outputs", {kSpanEnds, hidden_}, parameters)) {}

  WantedTokens wanted() const override { return WantedTokens::kAll; }
  void Measure(TextSize size, Arena& arena) const override { LayOut(size, arena); }

  double TrainingFlops(int rows) const override {
    return LinearFlops({rows, hidden_, kSpanEnds}, dense_);
  }

  void Run(const Call& call, Arena& arena) const override {
    const Pass& pass = call.pass;
    Device& device = *pass.device;
    const TextSize size = call.text.size();
    const Buffers buffers = LayOut(size, arena);
    const LinearShape shape = {size.tokens, hidden_, kSpanEnds};
    const Dropout dropout = DropoutFor(pass, dropout_rate_, kHeadSite);

    Upload(pass, call.batch.labels, int64_t{size.samples} * kSpanEnds, buffers.labels);
    ConstValues x = call.x;
    if (dropout.rate > 0) {
      device.ApplyDropout(call.matrix, dropout, x, buffers.dropped);
      x = buffers.dropped;
    }
    device.LinearForward(shape, x, dense_.ClassifierIn(pass), buffers.logits);
    device.SpanCrossEntropy(size.samples, call.text.offsets(), buffers.logits, buffers.labels,
                            buffers.losses, LossGradientFor(pass, buffers.d_logits));
    Download(pass, buffers.losses, size.samples, call.outputs.losses);
    if (!pass.trains()) {
      return Download(pass, buffers.logits, int64_t{size.tokens} * kSpanEnds, call.outputs.logits);
    }
    const bool has_d_x =
        LinearBackward(pass, shape, dense_, x, buffers.d_logits, WriteMode::kSet, call.d_x);
    if (has_d_x && dropout.rate > 0) device.ApplyDropout(call.matrix, dropout, call.d_x, call.d_x);
  }

 private:
  struct Buffers {
    int32_t* labels;
    Values dropped;
    float* logits;
    Values d_logits;
    float* losses;
  };

  Buffers LayOut(TextSize size, Arena& arena) const {
    return {.labels = arena.Take<int32_t>(size.samples, kSpanEnds),
            .dropped = dropout_rate_ > 0 ? arena.TakeValues(size.tokens, hidden_) : Values(),
            .logits = arena.Take<float>(size.tokens, kSpanEnds),
            .d_logits = arena.TakeValues(size.tokens, kSpanEnds),
            .losses = arena.Take<float>(size.samples)};
  }

  int hidden_;
  float dropout_rate_;
  AffinePlace dense_;
};

}  // namespace

std::unique_ptr<Head> MakeSpanHead(const BertConfig& config, ParameterList& parameters) {
  return std::make_unique<SpanHead>(config, parameters);
}

}  // namespace shoal::encoder
