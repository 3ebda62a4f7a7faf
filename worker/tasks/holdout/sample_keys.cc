#include "worker/tasks/holdout/sample_keys.h"

#include <algorithm>

#include "absl/types/span.h"
#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/spill/spill_array.h"

namespace shoal::holdout {
namespace {

// The limit bounds the time that a corpus adds to a worker's start, and the size of its filter.
constexpr int64_t kMaxKeyedCorpusTokens = 1 << 20;

struct Passages {
  explicit Passages(int64_t max_length)
      : length(std::clamp<int64_t>(max_length / 4, 3, 12)), stride(length / 3) {}

  // How many passages begin in `text`.
  int64_t Places(absl::Span<const int32_t> text) const { return std::ssize(text) - length + 1; }
  uint64_t Key(absl::Span<const int32_t> text, int64_t place) const {
    return FingerprintOf(text.subspan(place, length));
  }

  int64_t length;
  // The distance between the passages that are recorded. Passages are looked up at every place.
  int64_t stride;
};

// The tokens of a corpus's sample without its masks, [CLS] and last [SEP]. They lie in `batch`.
absl::Span<const int32_t> UnmaskedText(const Dataset& corpus, int32_t sample, Batch& batch) {
  corpus.Fill({sample}, /*epoch=*/0, batch);
  for (size_t target = 0; target < batch.target_tokens.size(); ++target) {
    batch.token_ids[batch.target_tokens[target]] = batch.labels[target];
  }
  return absl::MakeConstSpan(batch.token_ids).subspan(1, batch.token_ids.size() - 2);
}

SampleKeys KeysOfCorpus(const Dataset& corpus, int64_t max_length) {
  const Passages passages(max_length);
  const int64_t count = std::min(corpus.size(), kMaxKeyedCorpusTokens / max_length);
  SampleKeys keys = {.train_share =
                         static_cast<double>(count) / static_cast<double>(corpus.size())};
  Batch batch;
  for (int64_t i = 0; i < count; ++i) {
    const auto text = UnmaskedText(corpus, static_cast<int32_t>(i * corpus.size() / count), batch);
    for (int64_t place = 0; place < passages.Places(text); place += passages.stride) {
      keys.train.push_back(passages.Key(text, place));
    }
  }
  return keys;
}

SpillArray<uint64_t> KeysOfTexts(const Dataset& texts) {
  SpillArray<uint64_t> keys;
  Batch batch;
  for (int32_t sample = 0; sample < texts.size(); ++sample) {
    texts.Fill({sample}, /*epoch=*/0, batch);
    keys.push_back(FingerprintOf(batch.token_ids));
  }
  return keys;
}

}  // namespace

absl::StatusOr<SampleKeys> ReadSampleKeys(const Config& config, const Task& task) {
  SampleKeys keys;
  if (task.read_sample_keys != nullptr) {
    ASSIGN_OR_RETURN(keys, task.read_sample_keys(config, task));
  } else if (config.task->reads_corpus) {
    if (task.train) keys = KeysOfCorpus(*task.train, config.data.max_length);
  } else {
    if (task.train) keys.train = KeysOfTexts(*task.train);
    if (config.data.eval_fraction) keys.held_out = KeysOfTexts(*task.eval);
  }
  SortDistinct(keys.train);
  return keys;
}

std::vector<bool> MatchRows(const Scorer& scorer, absl::Span<const uint64_t> keys,
                            KeyTest is_known) {
  std::vector<bool> matches(scorer.rows());
  for (int64_t row = 0; row < scorer.rows(); ++row) {
    matches[row] = std::all_of(keys.begin() + scorer.FirstSample(row),
                               keys.begin() + scorer.FirstSample(row + 1), is_known);
  }
  return matches;
}

std::vector<bool> MatchPassages(const Dataset& corpus, int64_t known_max_length, KeyTest is_known) {
  const Passages passages(known_max_length);
  std::vector<bool> matches(corpus.size());
  Batch batch;
  for (int32_t sample = 0; sample < corpus.size(); ++sample) {
    const auto text = UnmaskedText(corpus, sample, batch);
    int64_t known = 0;
    for (int64_t place = 0; place < passages.Places(text); ++place) {
      if (is_known(passages.Key(text, place))) ++known;
    }
    matches[sample] = 4 * known * passages.stride >= passages.Places(text);
  }
  return matches;
}

}  // namespace shoal::holdout
