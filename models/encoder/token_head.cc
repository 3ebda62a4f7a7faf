#include "models/encoder/bert_layer.h"
#include "models/encoder/bert_variants.h"
#include "models/encoder/head.h"
#include "models/layers.h"

namespace shoal::encoder {
namespace {

class TokenHead final : public Head {
 public:
  TokenHead(const BertConfig& config, int classes, ParameterList& parameters)
      : hidden_(config.hidden_size),
        classes_(classes),
        dropout_rate_(TraitsOf(config.variant).tags_with_classifier_dropout
                          ? config.classifier_dropout
                          : config.hidden_dropout_prob),
        classifier_(AddAffine("classifier", {classes, hidden_}, parameters)) {}

  WantedTokens wanted() const override { return WantedTokens::kTargets; }
  void Measure(TextSize size, Arena& arena) const override { LayOut(size, arena); }

  double TrainingFlops(int rows) const override {
    return LinearFlops({rows, hidden_, classes_}, classifier_);
  }

  void Run(const Call& call, Arena& arena) const override {
    const Pass& pass = call.pass;
    Device& device = *pass.device;
    const Buffers buffers = LayOut(call.text.size(), arena);
    const int rows = call.matrix.rows;
    const LinearShape shape = {rows, hidden_, classes_};
    const Dropout dropout = DropoutFor(pass, dropout_rate_, kHeadSite);

    Upload(pass, call.batch.labels, rows, buffers.labels);
    device.ApplyDropout(call.matrix, dropout, call.x, buffers.dropped);
    device.LinearForward(shape, buffers.dropped, classifier_.ClassifierIn(pass), buffers.logits);
    device.CrossEntropy(rows, classes_, buffers.logits, buffers.labels, buffers.losses,
                        LossGradientFor(pass, buffers.d_logits));
    Download(pass, buffers.losses, rows, call.outputs.losses);
    if (!pass.trains()) {
      Download(pass, buffers.logits, int64_t{rows} * classes_, call.outputs.logits);
    } else if (LinearBackward(pass, shape, classifier_, buffers.dropped, buffers.d_logits,
                              WriteMode::kSet, call.d_x)) {
      device.ApplyDropout(call.matrix, dropout, call.d_x, call.d_x);
    }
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
    return {.labels = arena.Take<int32_t>(size.targets),
            .dropped = arena.TakeValues(size.targets, hidden_),
            .logits = arena.Take<float>(size.targets, classes_),
            .d_logits = arena.TakeValues(size.targets, classes_),
            .losses = arena.Take<float>(size.targets)};
  }

  int hidden_;
  int classes_;
  float dropout_rate_;
  AffinePlace classifier_;
};

}  // namespace

std::unique_ptr<Head> MakeTokenHead(const BertConfig& config, int classes,
                                    ParameterList& parameters) {
  return std::make_unique<TokenHead>(config, classes, parameters);
}

}  // namespace shoal::encoder
