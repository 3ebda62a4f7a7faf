// Small models, data and device groups for the tests of the engine and of the models' passes.
#ifndef WORKER_ENGINE_TESTING_SMALL_JOBS_H_
#define WORKER_ENGINE_TESTING_SMALL_JOBS_H_

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "absl/types/span.h"
#include "common/scoring/tally.h"
#include "models/device_group.h"
#include "models/encoder/bert.h"
#include "models/model.h"
#include "models/vision/convnet.h"
#include "worker/engine/dataset.h"
#include "worker/engine/engine.h"

namespace shoal {

inline constexpr BertHead kAllHeads[] = {
    BertHead::kClassification, BertHead::kMultiLabel, BertHead::kRegression, BertHead::kTokens,
    BertHead::kSpans,          BertHead::kMaskedLm,   BertHead::kPretraining};

// Any sample's content follows from its index and the epoch. Texts have 1 to `max_tokens` tokens,
// under kVocabulary, of two types; images have `pixels` values. The targets are those of `head`.
class RandomDataset final : public Dataset {
 public:
  static constexpr int kClasses = 3;
  static constexpr int kVocabulary = 11;

  RandomDataset(int max_tokens, int pixels, BertHead head = BertHead::kClassification)
      : max_tokens_(max_tokens), pixels_(pixels), head_(head) {}

  int64_t size() const override { return 10'000; }
  int Tokens(int32_t sample, int64_t epoch) const override {
    return static_cast<int>(1 + (sample + epoch) * 5 % max_tokens_);
  }
  int Targets(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override { return 0; }

  // Both read the samples of epoch 0.
  Batch BatchOf(absl::Span<const int32_t> samples) const;
  RoundTotals TotalsOf(absl::Span<const int32_t> samples) const;

 private:
  void AddTargets(int32_t sample, int length, std::mt19937& generator, Batch& batch) const;

  int max_tokens_;
  int pixels_;
  BertHead head_;
};

struct Problem {
  std::unique_ptr<Model> model;
  RandomDataset data;
};

// Odd sizes, three layers, no pad token, and weights large enough for every one of them to matter.
BertConfig TinyBert(float dropout);

Problem BertProblem(const BertConfig& config, BertHead head = BertHead::kClassification);
Problem ConvnetProblem(const ConvnetConfig& config);

// Whether `tensor` shifts all inputs of a softmax alike, and so has a gradient of zero. A key's
// bias does that to a query's scores, and the last two biases do it to a span's logits.
bool SoftmaxIgnores(const Parameter& tensor, const Model& model);

// Returns falling indices, from 99 + `count` to 100.
std::vector<int32_t> Samples(int count);

// The norm of the difference, as a share of the norm of `expected`. Infinite if the sizes differ.
double RelativeDistance(const std::vector<float>& actual, const std::vector<float>& expected);

// Several CPU devices with weights and gradients of their own.
std::unique_ptr<DeviceGroup> MakeSeparateDevices(int count, size_t preferred_workspace_bytes);

// What a deterministic step's leases add up to.
struct SummedLeases {
  Tally tally;
  std::vector<int64_t> gradient;  // Zero at frozen tensors.

  bool operator==(const SummedLeases&) const = default;
};

// An engine with its devices and random weights. Any failure is fatal.
class Trainer {
 public:
  Trainer(const Problem& problem, std::unique_ptr<DeviceGroup> devices,
          const Engine::Options& options = {});
  explicit Trainer(const Problem& problem);

  absl::Span<float> weights() { return engine_->weights(); }
  // Returns the last gradient, with zeros at frozen tensors.
  std::vector<float> gradient() const;
  // Without `totals`, here and in Evaluate, the samples are the whole round.
  Tally Train(absl::Span<const int32_t> samples, int64_t step = 1, RoundTotals totals = {});
  // Trains step 1 in leases of the given sizes. The engine must be deterministic.
  SummedLeases TrainInLeases(absl::Span<const int32_t> samples, absl::Span<const int> leases,
                             absl::Span<const int64_t> class_counts = {});
  Tally Evaluate(absl::Span<const int32_t> samples, absl::Span<const int64_t> runs = {},
                 RoundTotals totals = {});
  const Outputs& outputs() const { return engine_->outputs(); }

 private:
  const Problem& problem_;
  std::unique_ptr<DeviceGroup> devices_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_TESTING_SMALL_JOBS_H_
