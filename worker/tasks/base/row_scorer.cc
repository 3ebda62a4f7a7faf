#include "worker/tasks/base/row_scorer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/json_file.h"

namespace shoal {
namespace {

using Logits = absl::Span<const float>;

constexpr int64_t kBytesAroundANumber = 24;

// The shortest text that reads back as the same float.
std::string JsonNumber(float value) {
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> buffer;
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

class RowScorer : public Scorer {
 public:
  explicit RowScorer(ScoredRows rows) : rows_(std::move(rows)) {
    json_names_.reserve(rows_.class_names.size());
    for (const std::string& name : rows_.class_names) json_names_.push_back(JsonText(name));
    for (int64_t row = 0; row < rows_.ids.size(); ++row) {
      prediction_bytes_ = std::max(prediction_bytes_, std::ssize(rows_.ids[row]));
    }
    prediction_bytes_ += 2 * kBytesAroundANumber;
    for (const std::string& name : json_names_) {
      prediction_bytes_ += 2 * std::ssize(name) + kBytesAroundANumber;
    }
  }

  int64_t rows() const final { return rows_.labels.rows(); }
  int64_t PredictionBytes() const final { return prediction_bytes_; }

  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const final {
    CHECK_EQ(std::ssize(outputs.logits), (end - begin) * width());
    Scores scores = NoScores();
    for (int64_t row = begin; row < end; ++row) Add(row, LogitsAt(row - begin, outputs), scores);
    return scores;
  }

  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const final {
    CHECK_EQ(std::ssize(outputs.logits), (end - begin) * width());
    std::string lines;
    for (int64_t row = begin; row < end; ++row) {
      lines += '{';
      if (!rows_.ids.empty()) absl::StrAppend(&lines, "\"id\": ", rows_.ids[row], ", ");
      absl::StrAppend(&lines, Members(LogitsAt(row - begin, outputs)), "}\n");
    }
    return lines;
  }

  uint64_t Fingerprint() const final {
    return FingerprintOf(absl::StrJoin(json_names_, ","), rows_.ids.joined(),
                         absl::StrCat(rows_.threshold));
  }

 protected:
  const RowLabels& labels() const { return rows_.labels; }
  double threshold() const { return rows_.threshold; }
  bool counts_top5() const { return rows_.counts_top5; }
  int width() const { return static_cast<int>(json_names_.size()); }
  const std::vector<std::string>& names() const { return rows_.class_names; }
  const std::string& Name(int index) const { return rows_.class_names[index]; }
  const std::string& JsonName(int index) const { return json_names_[index]; }

  std::string ScoresMember(const std::vector<double>& probabilities) const {
    std::string text = "\"scores\": {";
    for (int index = 0; index < width(); ++index) {
      absl::StrAppend(&text, index == 0 ? "" : ", ", JsonName(index), ": ",
                      JsonNumber(static_cast<float>(probabilities[index])));
    }
    return text + "}";
  }

 private:
  virtual Scores NoScores() const { return {}; }
  virtual void Add(int64_t row, Logits logits, Scores& scores) const = 0;
  // The members of a prediction's JSON object, but for the id.
  virtual std::string Members(Logits logits) const = 0;

  Logits LogitsAt(int64_t position, const Outputs& outputs) const {
    return Logits(outputs.logits).subspan(position * width(), width());
  }

  ScoredRows rows_;
  std::vector<std::string> json_names_;
  int64_t prediction_bytes_ = 0;
};

class ClassScorer final : public RowScorer {
 public:
  using RowScorer::RowScorer;

 private:
  static int Highest(Logits logits) {
    return static_cast<int>(std::max_element(logits.begin(), logits.end()) - logits.begin());
  }

  // How many classes come before `index`. As in Highest, the first of equals does.
  static int Rank(Logits logits, int index) {
    int rank = 0;
    for (int other = 0; other < std::ssize(logits); ++other) {
      if (other < index ? !(logits[other] < logits[index]) : logits[other] > logits[index]) ++rank;
    }
    return rank;
  }

  Scores NoScores() const override {
    return {.class_count = width(),
            .positive_class = width() == 2 ? Name(1) : "",
            .confusion = ConfusionMatrix::Of(names())};
  }

  void Add(int64_t row, Logits logits, Scores& scores) const override {
    const int actual = labels().Class(row);
    const int predicted = Highest(logits);
    scores.AddTerm("accuracy", predicted == actual ? 1 : 0);
    if (counts_top5()) {
      scores.AddTerm("top5_accuracy", Rank(logits, actual) < 5 ? 1 : 0);
    }
    ++scores.classes[Name(actual)].actual;
    ++scores.classes[Name(predicted)].predicted;
    if (predicted == actual) ++scores.classes[Name(actual)].correct;
    scores.confusion.Count(actual, predicted);
  }

  std::string Members(Logits logits) const override {
    const int predicted = Highest(logits);
    std::vector<double> probabilities(logits.begin(), logits.end());
    double sum = 0;
    for (double& value : probabilities) {
      value = std::exp(value - logits[predicted]);
      sum += value;
    }
    for (double& value : probabilities) value /= sum;
    return absl::StrCat("\"label\": ", std::isnan(sum) ? "null" : JsonName(predicted), ", ",
                        ScoresMember(probabilities));
  }
};

class ListScorer final : public RowScorer {
 public:
  using RowScorer::RowScorer;

 private:
  static double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

  Scores NoScores() const override { return {.class_count = width()}; }

  void Add(int64_t row, Logits logits, Scores& scores) const override {
    const absl::Span<const int32_t> list = labels().List(row);
    bool all_right = true;
    for (int index = 0; index < width(); ++index) {
      const bool actual = std::binary_search(list.begin(), list.end(), index);
      const bool predicted = Sigmoid(logits[index]) > threshold();
      all_right &= actual == predicted;
      if (actual) ++scores.classes[Name(index)].actual;
      if (predicted) ++scores.classes[Name(index)].predicted;
      if (actual && predicted) ++scores.classes[Name(index)].correct;
    }
    scores.AddTerm("accuracy", all_right ? 1 : 0);
  }

  std::string Members(Logits logits) const override {
    std::vector<double> probabilities(width());
    std::vector<std::string_view> predicted;
    for (int index = 0; index < width(); ++index) {
      probabilities[index] = Sigmoid(logits[index]);
      if (probabilities[index] > threshold()) predicted.emplace_back(JsonName(index));
    }
    return absl::StrCat("\"labels\": [", absl::StrJoin(predicted, ", "), "], ",
                        ScoresMember(probabilities));
  }
};

class ValueScorer final : public RowScorer {
 public:
  using RowScorer::RowScorer;

 private:
  void Add(int64_t row, Logits logits, Scores& scores) const override {
    scores.predicted.push_back(logits[0]);
    scores.actual.push_back(labels().Value(row));
  }

  std::string Members(Logits logits) const override {
    return "\"value\": " + JsonNumber(logits[0]);
  }
};

}  // namespace

std::unique_ptr<Scorer> MakeRowScorer(ScoredRows rows) {
  const LabelKind kind = rows.labels.kind();
  if (kind == LabelKind::kList) return std::make_unique<ListScorer>(std::move(rows));
  if (kind == LabelKind::kValue) return std::make_unique<ValueScorer>(std::move(rows));
  return std::make_unique<ClassScorer>(std::move(rows));
}

}  // namespace shoal
