#include "worker/engine/testing/small_jobs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cpu/fixed_point_sum.h"

namespace shoal {
namespace {

class SeparateDevices final : public DeviceGroup {
 public:
  SeparateDevices(int count, size_t preferred_workspace_bytes)
      : members_(count), preferred_workspace_bytes_(preferred_workspace_bytes) {}

  int size() const override { return static_cast<int>(members_.size()); }
  Device& device(int index) override { return *members_[index].device; }
  size_t PreferredWorkspaceBytes() const override { return preferred_workspace_bytes_; }

  absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count,
                                                                   FlatRange summed) override {
    return cpu::MakeFixedPointSum(count, summed, /*threads=*/1);
  }

  absl::Status AllocateParameters(int64_t count, FlatRange summed) override {
    summed_ = summed;
    weights_.assign(count, kUndefined);
    gradient_ = weights_;
    for (Member& member : members_) member.weights = member.gradient = weights_;
    return absl::OkStatus();
  }

  const float* weights(int index) override { return members_[index].weights.data(); }
  float* gradient(int index) override { return members_[index].gradient.data(); }
  absl::Span<float> host_weights() override { return absl::MakeSpan(weights_); }
  absl::Span<const float> host_gradient() override { return gradient_; }

  void Begin(Flow& host, FlatRange /*changed*/) override {
    host.AwaitWeights({0, std::ssize(weights_)});
    for (Member& member : members_) member.weights = weights_;
  }
  Flow* flow(int /*index*/) override { return nullptr; }

  absl::Status FinishSum() override {
    std::fill(gradient_.begin() + summed_.begin, gradient_.begin() + summed_.end, 0);
    for (Member& member : members_) {
      for (int64_t i = summed_.begin; i < summed_.end; ++i) {
        gradient_[i] += std::exchange(member.gradient[i], kUndefined);
      }
    }
    return absl::OkStatus();
  }

 private:
  static constexpr float kUndefined = std::numeric_limits<float>::quiet_NaN();

  struct Member {
    std::unique_ptr<Device> device = cpu::MakeDevice(1);
    std::vector<float> weights;
    std::vector<float> gradient;
  };

  std::vector<Member> members_;
  size_t preferred_workspace_bytes_;
  FlatRange summed_;
  std::vector<float> weights_;
  std::vector<float> gradient_;
};

template <typename T>
void AddTrained(const Model& model, absl::Span<const T> gradient, std::vector<T>& sum) {
  for (const Parameter& tensor : model.parameters().tensors()) {
    if (tensor.frozen) continue;
    for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) sum[i] += gradient[i];
  }
}

bool IsOnTokens(BertHead head) {
  return head == BertHead::kTokens || head == BertHead::kMaskedLm || head == BertHead::kPretraining;
}

bool IsTarget(int32_t sample, int position, int length) {
  return (sample + position) % 3 != 0 || position == length - 1;
}

}  // namespace

int RandomDataset::Targets(int32_t sample, int64_t epoch) const {
  if (!IsOnTokens(head_)) return 1;
  const int length = Tokens(sample, epoch);
  int targets = 0;
  for (int i = 0; i < length; ++i) targets += IsTarget(sample, i, length) ? 1 : 0;
  return targets;
}

void RandomDataset::Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const {
  batch = {.samples = {samples.begin(), samples.end()}, .offsets = {0}};
  for (const int32_t sample : samples) {
    std::mt19937 generator(sample + epoch * size());
    const int length = Tokens(sample, epoch);
    for (int i = 0; i < length; ++i) {
      batch.token_ids.push_back(static_cast<int32_t>(generator() % kVocabulary));
      batch.token_types.push_back(2 * i > length ? 1 : 0);
    }
    for (int i = 0; i < pixels_; ++i) batch.pixels.push_back(generator() >> 24);
    AddTargets(sample, length, generator, batch);
    batch.offsets.push_back(batch.offsets.back() + length);
  }
}

void RandomDataset::AddTargets(int32_t sample, int length, std::mt19937& generator,
                               Batch& batch) const {
  const auto below = [&](int limit) { return static_cast<int32_t>(generator() % limit); };
  if (IsOnTokens(head_)) {
    for (int i = 0; i < length; ++i) {
      if (!IsTarget(sample, i, length)) continue;
      batch.target_tokens.push_back(batch.offsets.back() + i);
      batch.labels.push_back(below(head_ == BertHead::kTokens ? kClasses : kVocabulary));
    }
    if (head_ == BertHead::kPretraining) batch.next_sentence.push_back(sample % 2);
  } else if (head_ == BertHead::kSpans) {
    batch.labels.insert(batch.labels.end(), {below(length), below(length)});
  } else if (head_ == BertHead::kMultiLabel) {
    for (int i = 0; i < kClasses; ++i) batch.values.push_back(static_cast<float>(below(2)));
  } else if (head_ == BertHead::kRegression) {
    batch.values.push_back(std::uniform_real_distribution<float>(-1, 2)(generator));
  } else {
    batch.labels.push_back(sample % kClasses);
  }
}

Batch RandomDataset::BatchOf(absl::Span<const int32_t> samples) const {
  Batch batch;
  Fill(samples, /*epoch=*/0, batch);
  return batch;
}

RoundTotals RandomDataset::TotalsOf(absl::Span<const int32_t> samples) const {
  RoundTotals totals = {.samples = std::ssize(samples)};
  for (const int32_t sample : samples) totals.targets += Targets(sample, /*epoch=*/0);
  return totals;
}

BertConfig TinyBert(float dropout) {
  return {.vocab_size = RandomDataset::kVocabulary,
          .hidden_size = 15,
          .num_hidden_layers = 3,
          .num_attention_heads = 3,
          .intermediate_size = 22,
          .max_position_embeddings = 9,
          .pad_token_id = -1,
          .hidden_dropout_prob = dropout,
          .attention_probs_dropout_prob = dropout,
          .classifier_dropout = dropout,
          .initializer_range = 0.3F};
}

Problem BertProblem(const BertConfig& config, BertHead head) {
  return {MakeBert(config, head, head == BertHead::kRegression ? 1 : RandomDataset::kClasses),
          RandomDataset(config.max_position_embeddings, 0, head)};
}

Problem ConvnetProblem(const ConvnetConfig& config) {
  return {MakeConvnet(config, RandomDataset::kClasses),
          RandomDataset(1, config.height * config.width * config.channels)};
}

bool SoftmaxIgnores(const Parameter& tensor, const Model& model) {
  if (tensor.name.ends_with("key.bias")) return true;
  const std::vector<Parameter>& tensors = model.parameters().tensors();
  return tensors.back().name == "qa_outputs.bias" &&
         (tensor == tensors.back() || tensor == tensors[tensors.size() - 3]);
}

std::vector<int32_t> Samples(int count) {
  std::vector<int32_t> samples(count);
  std::iota(samples.rbegin(), samples.rend(), 100);
  return samples;
}

double RelativeDistance(const std::vector<float>& actual, const std::vector<float>& expected) {
  if (actual.size() != expected.size()) return std::numeric_limits<double>::infinity();
  double distance = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    distance += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return distance == 0 ? 0 : std::sqrt(distance / norm);
}

std::unique_ptr<DeviceGroup> MakeSeparateDevices(int count, size_t preferred_workspace_bytes) {
  return std::make_unique<SeparateDevices>(count, preferred_workspace_bytes);
}

Trainer::Trainer(const Problem& problem, std::unique_ptr<DeviceGroup> devices,
                 const Engine::Options& options)
    : problem_(problem),
      devices_(std::move(devices)),
      engine_(Engine::Create(*problem.model, *devices_, options).value()) {
  problem.model->InitializeWeights(1, weights());
  // Biases of zero and normalisation weights of one would hide mistakes.
  for (const Parameter& tensor : problem.model->parameters().tensors()) {
    if (tensor.decays) continue;
    std::mt19937 generator(tensor.offset);
    for (float& value : weights().subspan(tensor.offset, tensor.size)) {
      value += std::uniform_real_distribution<float>(-0.2F, 0.2F)(generator);
    }
  }
}

Trainer::Trainer(const Problem& problem) : Trainer(problem, cpu::MakeDeviceGroup(1)) {}

std::vector<float> Trainer::gradient() const {
  std::vector<float> gradient(engine_->gradient().size());
  AddTrained(*problem_.model, engine_->gradient(), gradient);
  return gradient;
}

Tally Trainer::Train(absl::Span<const int32_t> samples, int64_t step, RoundTotals totals) {
  if (totals.samples == 0) totals = problem_.data.TotalsOf(samples);
  return engine_->Train(problem_.data, samples, step, /*epoch=*/0, totals).value();
}

SummedLeases Trainer::TrainInLeases(absl::Span<const int32_t> samples, absl::Span<const int> leases,
                                    absl::Span<const int64_t> class_counts) {
  SummedLeases sum = {.gradient = std::vector<int64_t>(weights().size())};
  RoundTotals totals = problem_.data.TotalsOf(samples);
  totals.class_counts = class_counts;
  int first = 0;
  for (const int size : leases) {
    sum.tally += Train(samples.subspan(first, size), /*step=*/1, totals);
    AddTrained(*problem_.model, engine_->fixed_point_gradient(), sum.gradient);
    first += size;
  }
  return sum;
}

Tally Trainer::Evaluate(absl::Span<const int32_t> samples, absl::Span<const int64_t> runs,
                        RoundTotals totals) {
  if (totals.samples == 0) totals = problem_.data.TotalsOf(samples);
  return engine_->Evaluate(problem_.data, samples, runs, totals).value();
}

}  // namespace shoal
