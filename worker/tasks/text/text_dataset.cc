#include "worker/tasks/text/text_dataset.h"

#include "worker/io/files/fingerprint.h"

namespace shoal::text {

void TextDataset::Add(const Encoding& encoding) {
  token_ids_.insert(token_ids_.end(), encoding.ids.begin(), encoding.ids.end());
  offsets_.push_back(std::ssize(token_ids_));
  first_lengths_.push_back(encoding.first_length);
}

int TextDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(offsets_[sample + 1] - offsets_[sample]);
}

void TextDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  labels_.Fill(samples, batch);
  batch.target_tokens.clear();
  batch.next_sentence.clear();
  batch.offsets.assign(1, 0);
  batch.token_ids.clear();
  batch.token_types.clear();
  batch.pixels.clear();
  for (const int32_t sample : samples) {
    batch.token_ids.insert(batch.token_ids.end(), token_ids_.begin() + offsets_[sample],
                           token_ids_.begin() + offsets_[sample + 1]);
    batch.token_types.insert(batch.token_types.end(), first_lengths_[sample], 0);
    batch.token_types.resize(batch.token_ids.size(), 1);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
}

uint64_t TextDataset::Fingerprint() const {
  return labels_.Fingerprint(FingerprintOf(token_ids_, offsets_, first_lengths_));
}

}  // namespace shoal::text
