#include "worker/tasks/answering/answering_scorer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/json_records.h"
#include "worker/io/files/utf8.h"
#include "worker/tasks/answering/answer_metrics.h"

namespace shoal::answering {
namespace {

int64_t CodePoints(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, IsContinuationByte);
}

std::string ScoreText(float score) {
  return std::isfinite(score) ? absl::StrFormat("%.7g", score) : "null";
}

}  // namespace

struct AnsweringScorer::Answer {
  std::string_view before;  // The context up to `text`.
  std::string_view text;
  float score = -INFINITY;
  float no_answer_score = INFINITY;
};

AnsweringScorer::Answer AnsweringScorer::Choose(int64_t row,
                                                absl::Span<const float>& logits) const {
  const Windows& windows = data_->questions[row].windows;
  const int32_t context = data_->source.questions.ContextOf(row);
  const absl::Span<const TextRange> offsets = data_->ContextOffsets(context);
  Answer answer;
  TextRange best;
  for (int64_t window = 0; window < windows.count(); ++window) {
    CHECK_GE(std::ssize(logits), 2 * windows.SampleTokens(window));
    answer.no_answer_score = std::min(answer.no_answer_score, logits[0] + logits[1]);
    const int64_t shift = windows.first_position() - windows.Begin(window);
    for (int64_t first = windows.Begin(window); first < windows.End(window); ++first) {
      const int64_t end = std::min(first + options_.max_answer_length, windows.End(window));
      for (int64_t last = first; last < end; ++last) {
        const float score = logits[2 * (first + shift)] + logits[2 * (last + shift) + 1];
        if (score > answer.score) {
          answer.score = score;
          best = {offsets[first].begin, offsets[last].end};
        }
      }
    }
    logits.remove_prefix(2 * windows.SampleTokens(window));
  }
  if (options_.no_answer_threshold &&
      answer.no_answer_score - answer.score > *options_.no_answer_threshold) {
    answer.score = answer.no_answer_score;
    return answer;
  }
  const std::string_view text = data_->source.contexts[context];
  answer.before = text.substr(0, best.begin);
  answer.text = text.substr(best.begin, best.end - best.begin);
  return answer;
}

Scores AnsweringScorer::Score(int64_t begin, int64_t end, const Outputs& outputs) const {
  Scores scores;
  absl::Span<const float> logits = outputs.logits;
  for (int64_t row = begin; row < end; ++row) {
    const Question question = data_->source.questions[row];
    const AnswerMatch match = MatchAnswer(Choose(row, logits).text, question.answers,
                                          data_->source.contexts[question.context]);
    scores.AddTerm("exact_match", match.exact);
    scores.AddTerm("f1", match.f1);
  }
  return scores;
}

std::string AnsweringScorer::Predict(int64_t begin, int64_t end, const Outputs& outputs) const {
  std::string lines;
  absl::Span<const float> logits = outputs.logits;
  for (int64_t row = begin; row < end; ++row) {
    const Answer answer = Choose(row, logits);
    const int64_t start = CodePoints(answer.before);
    absl::StrAppend(&lines, OpenPrediction(data_->source.questions[row].id),
                    "\"answer\":", JsonText(answer.text), ",\"start\":", start,
                    ",\"end\":", start + CodePoints(answer.text),
                    ",\"score\":", ScoreText(answer.score));
    if (options_.no_answer_threshold) {
      absl::StrAppend(&lines, ",\"no_answer_score\":", ScoreText(answer.no_answer_score));
    }
    lines += "}\n";
  }
  return lines;
}

int64_t AnsweringScorer::PredictionBytes() const {
  constexpr int64_t kFixedBytes = 120;
  int64_t id = 0;
  for (const Question& question : data_->source.questions) {
    id = std::max<int64_t>(id, std::ssize(question.id));
  }
  int64_t answer = 0;
  for (int64_t context = 0; context < data_->source.contexts.size(); ++context) {
    const absl::Span<const TextRange> offsets = data_->ContextOffsets(context);
    const int64_t tokens = std::ssize(offsets);
    for (int64_t first = 0; first < tokens; ++first) {
      const int64_t last = std::min(first + options_.max_answer_length, tokens) - 1;
      answer = std::max<int64_t>(answer, offsets[last].end - offsets[first].begin);
    }
  }
  return kFixedBytes + id + answer;
}

uint64_t AnsweringScorer::Fingerprint() const {
  SpillArray<uint64_t> parts = {
      options_.no_answer_threshold.has_value(),
      FingerprintOf(
          absl::StrCat(options_.max_answer_length, " ", options_.no_answer_threshold.value_or(0)))};
  for (const std::string_view context : data_->source.contexts) {
    parts.push_back(FingerprintOf(context));
  }
  for (const Question& question : data_->source.questions) {
    parts.push_back(FingerprintOf(question.id, std::array{std::ssize(question.answers)}));
    for (const std::string& answer : question.answers) parts.push_back(FingerprintOf(answer));
  }
  return FingerprintOf(parts);
}

}  // namespace shoal::answering
