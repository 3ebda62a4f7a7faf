#include <string>

#include "models/encoder/bert_layer.h"
#include "models/encoder/bert_variants.h"
#include "models/encoder/head.h"
#include "models/layers.h"

namespace shoal::encoder {
namespace {

class PooledHead final : public Head {
 public:
  PooledHead(const BertConfig& config, PooledLoss loss, int classes, ParameterList& parameters)
      : traits_(TraitsOf(config.variant).pooled),
        loss_(loss),
        hidden_(config.hidden_size),
        classes_(classes),
        dropout_rate_(next_sentence() ? 0 : config.classifier_dropout),
        pooler_(AddAffine(std::string(traits_.pooler), {hidden_, hidden_}, parameters)),
        classifier_(
            AddAffine(next_sentence() ? "cls.seq_relationship" : std::string(traits_.classifier),
                      {classes, hidden_}, parameters)) {}

  WantedTokens wanted() const override { return WantedTokens::kFirst; }
  void Measure(TextSize size, Arena& arena) const override { LayOut(size, arena); }

  double TrainingFlops(int rows) const override {
    return LinearFlops({rows, hidden_, hidden_}, pooler_) +
           LinearFlops({rows, hidden_, classes_}, classifier_);
  }

  void Run(const Call& call, Arena& arena) const override {
    const Pass& pass = call.pass;
    Device& device = *pass.device;
    const Buffers buffers = LayOut(call.text.size(), arena);
    const int rows = call.matrix.rows;
    const LinearShape pooler_shape = {rows, hidden_, hidden_};
    const LinearShape classifier_shape = {rows, hidden_, classes_};
    const int64_t pooled_size = int64_t{rows} * hidden_;
    const int64_t logits_size = int64_t{rows} * classes_;
    const Dropout dropout = DropoutFor(pass, dropout_rate_, kHeadSite);
    const auto apply_dropout = [&](Values x) {
      if (dropout.rate > 0) device.ApplyDropout(call.matrix, dropout, x, x);
    };

    const Dropout input_dropout =
        DropoutFor(pass, traits_.drops_input ? dropout_rate_ : 0, kPoolerInputSite);
    ConstValues x = call.x;
    if (input_dropout.rate > 0) {
      device.ApplyDropout(call.matrix, input_dropout, x, buffers.dropped);
      x = buffers.dropped;
    }
    device.LinearForward(pooler_shape, x, pooler_.LinearIn(pass), buffers.projected);
    device.ActivationForward(traits_.activation, pooled_size, buffers.projected, buffers.pooled);
    apply_dropout(buffers.pooled);
    device.LinearForward(classifier_shape, buffers.pooled, classifier_.ClassifierIn(pass),
                         buffers.logits);
    ComputeLosses(call, buffers);
    Download(pass, buffers.losses, rows,
             next_sentence() ? call.outputs.second_losses : call.outputs.losses);
    if (!pass.trains()) return Download(pass, buffers.logits, logits_size, call.outputs.logits);

    if (!LinearBackward(pass, classifier_shape, classifier_, buffers.pooled, buffers.d_logits,
                        WriteMode::kSet, buffers.d_pooled)) {
      return;
    }
    apply_dropout(buffers.d_pooled);
    device.ActivationBackward(traits_.activation, pooled_size, buffers.projected, buffers.d_pooled);
    const bool has_d_x =
        LinearBackward(pass, pooler_shape, pooler_, x, buffers.d_pooled, WriteMode::kSet, call.d_x);
    if (has_d_x && input_dropout.rate > 0) {
      device.ApplyDropout(call.matrix, input_dropout, call.d_x, call.d_x);
    }
  }

 private:
  struct Buffers {
    int32_t* labels;
    float* values;
    Values dropped;
    Values projected;
    Values pooled;
    Values d_pooled;
    float* logits;
    Values d_logits;
    float* losses;
  };

  bool next_sentence() const { return loss_ == PooledLoss::kNextSentence; }

  Buffers LayOut(TextSize size, Arena& arena) const {
    return {.labels = arena.Take<int32_t>(size.samples),
            .values = arena.Take<float>(size.samples, classes_),
            .dropped = traits_.drops_input ? arena.TakeValues(size.samples, hidden_) : Values(),
            .projected = arena.TakeValues(size.samples, hidden_),
            .pooled = arena.TakeValues(size.samples, hidden_),
            .d_pooled = arena.TakeValues(size.samples, hidden_),
            .logits = arena.Take<float>(size.samples, classes_),
            .d_logits = arena.TakeValues(size.samples, classes_),
            .losses = arena.Take<float>(size.samples)};
  }

  void ComputeLosses(const Call& call, const Buffers& buffers) const {
    const Pass& pass = call.pass;
    const int rows = call.matrix.rows;
    const LossGradient d_logits =
        LossGradientFor(pass, buffers.d_logits, next_sentence() ? pass.second_loss_weight : 1);
    if (loss_ == PooledLoss::kCrossEntropy || next_sentence()) {
      Upload(pass, next_sentence() ? call.batch.next_sentence : call.batch.labels, rows,
             buffers.labels);
      pass.device->CrossEntropy(rows, classes_, buffers.logits, buffers.labels, buffers.losses,
                                d_logits);
      return;
    }
    Upload(pass, call.batch.values, int64_t{rows} * classes_, buffers.values);
    pass.device->MeanValueLoss(loss_ == PooledLoss::kSquaredError ? ValueLoss::kSquaredError
                                                                  : ValueLoss::kBinaryCrossEntropy,
                               rows, classes_, buffers.logits, buffers.values, buffers.losses,
                               d_logits);
  }

  PooledHeadTraits traits_;
  PooledLoss loss_;
  int hidden_;
  int classes_;
  float dropout_rate_;
  AffinePlace pooler_;
  AffinePlace classifier_;
};

}  // namespace

std::unique_ptr<Head> MakePooledHead(const BertConfig& config, PooledLoss loss, int classes,
                                     ParameterList& parameters) {
  return std::make_unique<PooledHead>(config, loss, classes, parameters);
}

}  // namespace shoal::encoder
