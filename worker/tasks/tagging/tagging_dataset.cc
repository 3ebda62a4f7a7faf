#include "worker/tasks/tagging/tagging_dataset.h"

#include "worker/io/files/fingerprint.h"

namespace shoal::tagging {

int TaggingDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(data_->first_tokens[sample + 1] - data_->first_tokens[sample]);
}

int TaggingDataset::Targets(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(data_->first_targets[sample + 1] - data_->first_targets[sample]);
}

void TaggingDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/,
                          Batch& batch) const {
  const EncodedSentences& data = *data_;
  batch.samples.assign(samples.begin(), samples.end());
  batch.labels.clear();
  batch.target_tokens.clear();
  batch.offsets.assign(1, 0);
  batch.token_ids.clear();
  for (const int32_t sample : samples) {
    for (int64_t at = data.first_targets[sample]; at < data.first_targets[sample + 1]; ++at) {
      batch.target_tokens.push_back(batch.offsets.back() + data.positions[at]);
      batch.labels.push_back(data.labels[at]);
    }
    batch.token_ids.insert(batch.token_ids.end(),
                           data.token_ids.begin() + data.first_tokens[sample],
                           data.token_ids.begin() + data.first_tokens[sample + 1]);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
  batch.token_types.assign(batch.token_ids.size(), 0);
}

uint64_t TaggingDataset::Fingerprint() const {
  return FingerprintOf(data_->token_ids, data_->first_tokens, data_->first_targets,
                       data_->positions, data_->labels);
}

}  // namespace shoal::tagging
