#include "worker/tasks/pretraining/masker.h"

#include <algorithm>
#include <cmath>

#include "absl/container/inlined_vector.h"
#include "absl/log/check.h"

namespace shoal::pretraining {

std::vector<int32_t> OrdinaryIds(const TokenizerSpec& tokenizer) {
  std::vector<bool> ordinary(tokenizer.size());
  for (size_t id = 0; id < tokenizer.vocabulary.size(); ++id) {
    ordinary[id] = !tokenizer.vocabulary[id].empty();
  }
  for (const AddedToken& token : tokenizer.added) ordinary[token.id] = !token.special;
  std::vector<int32_t> ids;
  for (int32_t id = 0; id < std::ssize(ordinary); ++id) {
    if (ordinary[id]) ids.push_back(id);
  }
  return ids;
}

Masker::Masker(const TokenizerSpec& tokenizer, double probability, uint64_t seed)
    : probability_(probability),
      positions_key_(KeyFor(seed, RandomPurpose::kMaskedPositions)),
      tokens_key_(KeyFor(seed, RandomPurpose::kMaskedTokens)),
      mask_id_(tokenizer.AddedId(tokenizer.mask_token)),
      ordinary_ids_(OrdinaryIds(tokenizer)),
      ranks_(tokenizer.size(), kSpecial) {
  CHECK(mask_id_ >= 0 && !ordinary_ids_.empty());
  for (const int32_t id : ordinary_ids_) ranks_[id] = kOrdinary;
  ranks_[tokenizer.AddedId(tokenizer.sep_token)] = kSeparator;
}

int Masker::Count(int length) const {
  return std::max(1, static_cast<int>(std::lround(probability_ * length)));
}

void Masker::Apply(int32_t sample, int64_t epoch, int begin, int first_end, Batch& batch) const {
  int32_t* const ids = &batch.token_ids[begin];
  const int last = static_cast<int>(batch.token_ids.size()) - begin - 1;
  const auto draw = [&](const PhiloxKey& key, uint32_t position) {
    return Philox(key, {position, static_cast<uint32_t>(sample), static_cast<uint32_t>(epoch),
                        static_cast<uint32_t>(epoch >> 32)});
  };

  // Each position draws a lot of rank, chance and position, and the lowest lots are the targets.
  absl::InlinedVector<uint64_t, 512> lots;
  for (int position = 1; position < last; ++position) {
    if (position == first_end) continue;
    lots.push_back(uint64_t{ranks_[ids[position]]} << 48 |
                   uint64_t{draw(positions_key_, position)[0]} << 16 | position);
  }
  const int count = Count(static_cast<int>(lots.size()));
  std::nth_element(lots.begin(), lots.begin() + count, lots.end());
  lots.resize(count);
  for (uint64_t& lot : lots) lot &= 0xFFFF;
  std::sort(lots.begin(), lots.end());

  for (const uint64_t position : lots) {
    batch.target_tokens.push_back(begin + static_cast<int32_t>(position));
    batch.labels.push_back(ids[position]);
    const PhiloxBlock chance = draw(tokens_key_, position);
    if (const uint32_t tenth = chance[0] % 10; tenth < 8) {
      ids[position] = mask_id_;
    } else if (tenth == 8) {
      ids[position] = ordinary_ids_[chance[1] * ordinary_ids_.size() >> 32];
    }
  }
}

}  // namespace shoal::pretraining
