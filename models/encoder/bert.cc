#include "models/encoder/bert.h"

#include <optional>
#include <vector>

#include "absl/log/check.h"
#include "models/arena.h"
#include "models/encoder/bert_encoder.h"
#include "models/encoder/head.h"

namespace shoal {
namespace encoder {
namespace {

class Bert final : public Model {
 public:
  Bert(const BertConfig& config, BertHead head, int classes)
      : hidden_(config.hidden_size),
        head_size_(config.hidden_size / config.num_attention_heads),
        has_decoder_(head == BertHead::kMaskedLm || head == BertHead::kPretraining),
        encoder_(config, parameters_) {
    heads_.push_back(MakeHead(config, head, classes));
    wanted_ = heads_.front()->wanted();
    if (head == BertHead::kPretraining) {
      CHECK(config.variant == BertVariant::kBert);
      heads_.push_back(
          MakePooledHead(config, PooledLoss::kNextSentence, /*classes=*/2, parameters_));
      wanted_ = WantedTokens::kTargetsAndFirst;
    }
  }

  void InitializeWeights(uint64_t seed, absl::Span<float> weights) const override {
    encoder_.InitializeWeights(parameters_, seed, weights);
  }

  size_t WorkspaceBytes(int samples, int tokens, Storage storage) const override {
    const TextSize size = {samples, tokens, reads_targets() ? tokens : 0};
    Arena arena(storage.dtype);
    LayOut(size, storage, arena);
    for (const std::unique_ptr<Head>& head : heads_) head->Measure(size, arena);
    return arena.used();
  }

  // Only two sizes of head have fused attention. The others copy queries, keys, values and context,
  // and their gradients.
  size_t WidenedBytes(int /*samples*/, int tokens, Storage storage) const override {
    if (storage.dtype == Dtype::kFp32 || head_size_ == 32 || head_size_ == 64) return 0;
    return sizeof(float) * 8 * tokens * hidden_;
  }

  std::optional<LookupTable> lookup_table() const override {
    const TensorPlace& words = encoder_.word_embeddings();
    if (has_decoder_ || !words.trains()) return std::nullopt;
    return LookupTable{words.range, hidden_};
  }

  double TrainingFlops(const Batch& batch) const override {
    if (batch.size() == 0) return 0;
    const TextSize size = SizeOf(batch);
    double flops = encoder_.TrainingFlops(batch, static_cast<int>(size.Rows(wanted_)));
    for (const std::unique_ptr<Head>& head : heads_) {
      flops += head->TrainingFlops(static_cast<int>(size.Rows(head->wanted())));
    }
    return flops;
  }

  void Run(const Batch& batch, const Pass& pass, Outputs& outputs) const override {
    const TextSize size = SizeOf(batch);
    CHECK_LE(size.targets, size.tokens);
    Arena arena(pass.storage.dtype, pass.workspace);
    Buffers buffers = LayOut(size, pass.storage, arena);
    buffers.text.Load(batch, pass);
    const BertEncoder::Call call = {pass, batch, buffers.text,
                                    buffers.text.Select(wanted_, hidden_), buffers.encoder};
    const ConstValues encoded = encoder_.Forward(call);
    int64_t offset = 0;
    for (const std::unique_ptr<Head>& head : heads_) {
      const ProfileRange range(*pass.device, "head");
      const TokenMatrix matrix = buffers.text.Select(head->wanted(), hidden_).matrix;
      head->Run({pass, batch, buffers.text, matrix, encoded + offset, buffers.d_encoded + offset,
                 outputs},
                arena);
      offset += int64_t{matrix.rows} * hidden_;
    }
    if (pass.trains()) encoder_.Backward(call, buffers.d_encoded);
  }

 private:
  struct Buffers {
    PackedText text;
    BertEncoder::Buffers encoder;
    Values d_encoded;
  };

  std::unique_ptr<Head> MakeHead(const BertConfig& config, BertHead head, int classes) {
    switch (head) {
      case BertHead::kClassification:
        return MakePooledHead(config, PooledLoss::kCrossEntropy, classes, parameters_);
      case BertHead::kMultiLabel:
        return MakePooledHead(config, PooledLoss::kBinaryCrossEntropy, classes, parameters_);
      case BertHead::kRegression:
        return MakePooledHead(config, PooledLoss::kSquaredError, classes, parameters_);
      case BertHead::kTokens:
        return MakeTokenHead(config, classes, parameters_);
      case BertHead::kSpans:
        return MakeSpanHead(config, parameters_);
      case BertHead::kMaskedLm:
      case BertHead::kPretraining:
        break;
    }
    return MakeMaskedLmHead(config, encoder_.word_embeddings(), parameters_);
  }

  bool reads_targets() const { return heads_.front()->wanted() == WantedTokens::kTargets; }

  TextSize SizeOf(const Batch& batch) const {
    return {batch.size(), batch.offsets.back(),
            reads_targets() ? static_cast<int>(batch.target_tokens.size()) : 0};
  }

  Buffers LayOut(TextSize size, Storage storage, Arena& arena) const {
    return {.text = PackedText(size, encoder_.pad_position(), arena),
            .encoder = encoder_.LayOut(size, wanted_, storage.recompute, arena),
            .d_encoded = arena.TakeValues(size.Rows(wanted_), hidden_)};
  }

  int hidden_;
  int head_size_;
  bool has_decoder_;  // A decoder multiplies by all of the word embeddings.
  BertEncoder encoder_;
  std::vector<std::unique_ptr<Head>> heads_;
  WantedTokens wanted_;  // The tokens that each head wants, in turn.
};

}  // namespace
}  // namespace encoder

std::unique_ptr<Model> MakeBert(const BertConfig& config, BertHead head, int classes) {
  return std::make_unique<encoder::Bert>(config, head, classes);
}

}  // namespace shoal
