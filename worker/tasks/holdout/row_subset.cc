#include "worker/tasks/holdout/row_subset.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "worker/io/files/fingerprint.h"
#include "worker/io/spill/spill_array.h"

namespace shoal::holdout {
namespace {

class DatasetSubset final : public Dataset {
 public:
  DatasetSubset(std::unique_ptr<const Dataset> whole, SpillArray<int32_t> samples)
      : whole_(std::move(whole)), samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  int Tokens(int32_t sample, int64_t epoch) const override {
    return whole_->Tokens(samples_[sample], epoch);
  }
  int Targets(int32_t sample, int64_t epoch) const override {
    return whole_->Targets(samples_[sample], epoch);
  }

  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override {
    whole_->Fill(InWhole(samples), epoch, batch);
    batch.samples.assign(samples.begin(), samples.end());
  }

  void ReadAhead(absl::Span<const SampleRun> coming, int threads) const override {
    std::vector<std::vector<int32_t>> samples(coming.size());
    std::vector<SampleRun> runs(coming.size());
    for (size_t i = 0; i < coming.size(); ++i) {
      samples[i] = InWhole(coming[i].samples);
      runs[i] = {samples[i], coming[i].epoch};
    }
    whole_->ReadAhead(runs, threads);
  }

  uint64_t Fingerprint() const override {
    return FingerprintAfter(whole_->Fingerprint(), samples_);
  }

 private:
  std::vector<int32_t> InWhole(absl::Span<const int32_t> samples) const {
    std::vector<int32_t> in_whole;
    in_whole.reserve(samples.size());
    for (const int32_t sample : samples) in_whole.push_back(samples_[sample]);
    return in_whole;
  }

  std::unique_ptr<const Dataset> whole_;
  SpillArray<int32_t> samples_;  // Each sample's number in the whole.
};

// How much of each array of Outputs some rows take.
struct Extent {
  int64_t samples = 0;
  int64_t targets = 0;
  int64_t logit_rows = 0;
};

// The part of `values` for the units from `begin` up to `end`, out of `total` of equal width.
template <typename T>
std::vector<T> Slice(const std::vector<T>& values, int64_t begin, int64_t end, int64_t total) {
  const int64_t width = std::ssize(values) / total;
  return {values.begin() + begin * width, values.begin() + end * width};
}

class ScorerSubset final : public Scorer {
 public:
  // `data` is that of `whole`.
  ScorerSubset(std::unique_ptr<const Scorer> whole, const Dataset& data, SpillArray<int64_t> rows)
      : whole_(std::move(whole)), rows_(std::move(rows)) {
    Extent extent;
    for (const int64_t row : rows_) {
      for (int64_t at = whole_->FirstSample(row); at < whole_->FirstSample(row + 1); ++at) {
        const auto sample = static_cast<int32_t>(at);
        ++extent.samples;
        extent.targets += data.Targets(sample, 0);
        extent.logit_rows += whole_->LogitRows(data, sample);
      }
      before_.push_back(extent);
    }
  }

  int64_t rows() const override { return std::ssize(rows_); }
  int64_t FirstSample(int64_t row) const override { return before_[row].samples; }

  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const override {
    Scores scores;
    for (int64_t row = begin; row < end; ++row) {
      scores.Append(whole_->Score(rows_[row], rows_[row] + 1, OutputsOf(row, begin, end, outputs)));
    }
    return scores;
  }

  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const override {
    std::string lines;
    for (int64_t row = begin; row < end; ++row) {
      lines += whole_->Predict(rows_[row], rows_[row] + 1, OutputsOf(row, begin, end, outputs));
    }
    return lines;
  }

  int64_t PredictionBytes() const override { return whole_->PredictionBytes(); }
  uint64_t Fingerprint() const override { return FingerprintAfter(whole_->Fingerprint(), rows_); }

 private:
  // `outputs` are those of the rows from `begin` up to `end`.
  Outputs OutputsOf(int64_t row, int64_t begin, int64_t end, const Outputs& outputs) const {
    const auto part = [&](const auto& values, int64_t Extent::* unit) {
      const int64_t first = before_[begin].*unit;
      return Slice(values, before_[row].*unit - first, before_[row + 1].*unit - first,
                   before_[end].*unit - first);
    };
    return {.losses = part(outputs.losses, &Extent::targets),
            .second_losses = part(outputs.second_losses, &Extent::samples),
            .logits = part(outputs.logits, &Extent::logit_rows),
            .choices = part(outputs.choices, &Extent::targets)};
  }

  std::unique_ptr<const Scorer> whole_;
  SpillArray<int64_t> rows_;                // Each row's number in the whole.
  SpillArray<Extent> before_ = {Extent()};  // What precedes each row, and then the total.
};

}  // namespace

void LeaveOutRows(const std::vector<bool>& left_out, Task& task) {
  SpillArray<int64_t> rows;
  SpillArray<int32_t> samples;
  for (int64_t row = 0; row < task.scorer->rows(); ++row) {
    if (left_out[row]) continue;
    rows.push_back(row);
    for (int64_t at = task.scorer->FirstSample(row); at < task.scorer->FirstSample(row + 1); ++at) {
      samples.push_back(static_cast<int32_t>(at));
    }
  }
  task.scorer = std::make_unique<ScorerSubset>(std::move(task.scorer), *task.eval, std::move(rows));
  task.eval = std::make_unique<DatasetSubset>(std::move(task.eval), std::move(samples));
}

}  // namespace shoal::holdout
