#include "worker/tasks/answering/answering_dataset.h"

#include <algorithm>
#include <array>
#include <vector>

#include "worker/io/files/fingerprint.h"

namespace shoal::answering {

std::pair<int64_t, int64_t> AnsweringDataset::Find(int32_t sample) const {
  const auto first = std::ranges::upper_bound(data_->first_samples, sample) - 1;
  return {first - data_->first_samples.begin(), sample - *first};
}

int AnsweringDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  const auto [index, window] = Find(sample);
  return static_cast<int>(data_->questions[index].windows.SampleTokens(window));
}

void AnsweringDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/,
                            Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  batch.labels.clear();
  batch.offsets.assign(1, 0);
  batch.token_types.clear();
  std::vector<int32_t>& ids = batch.token_ids;
  ids.clear();
  for (const int32_t sample : samples) {
    const auto [index, window] = Find(sample);
    const EncodedQuestion& question = data_->questions[index];
    const Windows& windows = question.windows;
    const auto context = data_->contexts[data_->source.questions[index].context].ids.begin();
    ids.push_back(data_->cls_id);
    ids.insert(ids.end(), question.ids.begin(), question.ids.end());
    ids.push_back(data_->sep_id);
    batch.token_types.resize(ids.size(), 0);
    ids.insert(ids.end(), context + windows.Begin(window), context + windows.End(window));
    ids.push_back(data_->sep_id);
    batch.token_types.resize(ids.size(), 1);
    batch.offsets.push_back(static_cast<int32_t>(ids.size()));

    const bool held = question.HoldsAnswer(window);
    const auto shift = static_cast<int32_t>(windows.first_position() - windows.Begin(window));
    batch.labels.push_back(held ? shift + question.answer_begin : 0);
    batch.labels.push_back(held ? shift + question.answer_end - 1 : 0);
  }
}

uint64_t AnsweringDataset::Fingerprint() const {
  std::vector<uint64_t> contexts;
  contexts.reserve(data_->contexts.size());
  for (const TokensWithOffsets& context : data_->contexts) {
    contexts.push_back(FingerprintOf(context.ids));
  }
  std::vector<uint64_t> questions;
  questions.reserve(data_->questions.size());
  for (size_t index = 0; index < data_->questions.size(); ++index) {
    const EncodedQuestion& question = data_->questions[index];
    const std::array<int64_t, 4> places = {question.windows.End(0), question.windows.Begin(1),
                                           question.answer_begin, question.answer_end};
    const std::array<uint64_t, 1> context = {contexts[data_->source.questions[index].context]};
    questions.push_back(FingerprintOf(question.ids, context, places));
  }
  return FingerprintOf(questions, std::array{data_->cls_id, data_->sep_id});
}

}  // namespace shoal::answering
