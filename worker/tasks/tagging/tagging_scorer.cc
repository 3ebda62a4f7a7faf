#include "worker/tasks/tagging/tagging_scorer.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/json_records.h"

namespace shoal::tagging {

TaggingScorer::TaggingScorer(std::shared_ptr<const EncodedSentences> data,
                             const std::vector<std::string>& tags)
    : data_(std::move(data)), tags_(tags), entities_(tags) {
  json_tags_.reserve(tags.size());
  for (const std::string& tag : tags) json_tags_.push_back(JsonText(tag));
}

std::vector<int32_t> TaggingScorer::Choose(int64_t row, int64_t begin,
                                           const Outputs& outputs) const {
  const int64_t classes = std::ssize(json_tags_);
  const int64_t first = data_->FirstTarget(begin);
  CHECK_GE(std::ssize(outputs.logits), (data_->FirstTarget(row + 1) - first) * classes);
  const float* logits = outputs.logits.data() + (data_->FirstTarget(row) - first) * classes;
  std::vector<int32_t> labels(data_->source.CountWords(row));
  for (int32_t& label : labels) {
    label = static_cast<int32_t>(std::max_element(logits, logits + classes) - logits);
    logits += classes;
  }
  return labels;
}

Scores TaggingScorer::Score(int64_t begin, int64_t end, const Outputs& outputs) const {
  const std::vector<std::string>& types = entities_.types();
  Scores scores = {.class_count = static_cast<int32_t>(types.size()),
                   .confusion = ConfusionMatrix::Of(tags_)};
  for (int64_t row = begin; row < end; ++row) {
    const std::vector<int32_t> chosen = Choose(row, begin, outputs);
    const absl::Span<const int32_t> right(&data_->labels[data_->FirstTarget(row)], chosen.size());
    for (size_t word = 0; word < chosen.size(); ++word) {
      scores.AddTerm("accuracy", chosen[word] == right[word] ? 1 : 0);
      scores.confusion.Count(right[word], chosen[word]);
    }
    const std::vector<Entity> actual = entities_.Read(right);
    for (const Entity& entity : actual) ++scores.classes[types[entity.type]].actual;
    for (const Entity& entity : entities_.Read(chosen)) {
      Scores::ClassCounts& counts = scores.classes[types[entity.type]];
      ++counts.predicted;
      if (std::ranges::binary_search(actual, entity)) ++counts.correct;
    }
  }
  return scores;
}

std::string TaggingScorer::Predict(int64_t begin, int64_t end, const Outputs& outputs) const {
  const auto add_tag = [this](std::string* list, int32_t label) { *list += json_tags_[label]; };
  std::string lines;
  for (int64_t row = begin; row < end; ++row) {
    const Sentence sentence = data_->source[row];
    absl::StrAppend(&lines, OpenPrediction(sentence.id), "\"words\":", JsonText(sentence.words),
                    ",\"tags\":[", absl::StrJoin(Choose(row, begin, outputs), ",", add_tag),
                    "]}\n");
  }
  return lines;
}

int64_t TaggingScorer::PredictionBytes() const {
  constexpr size_t kFixedBytes = 32;
  constexpr size_t kPunctuationBytes = 4;  // The JSON's punctuation around each word.
  size_t tag = 0;
  for (const std::string& name : json_tags_) tag = std::max(tag, name.size());
  size_t most = 0;
  for (const Sentence& sentence : data_->source) {
    size_t bytes = kFixedBytes + sentence.id.size();
    for (const std::string& word : sentence.words) bytes += word.size() + tag + kPunctuationBytes;
    most = std::max(most, bytes);
  }
  return static_cast<int64_t>(most);
}

uint64_t TaggingScorer::Fingerprint() const {
  SpillArray<uint64_t> parts;
  for (const Sentence& sentence : data_->source) {
    parts.push_back(FingerprintOf(sentence.id, absl::StrJoin(sentence.words, "\n")));
  }
  return FingerprintOf(parts, data_->first_samples, absl::StrJoin(json_tags_, ","));
}

}  // namespace shoal::tagging
