#ifndef WORKER_TASKS_PRETRAINING_MASKER_H_
#define WORKER_TASKS_PRETRAINING_MASKER_H_

#include <cstdint>
#include <vector>

#include "common/base/philox.h"
#include "models/batch.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal::pretraining {

// The ids that are neither special nor unused.
std::vector<int32_t> OrdinaryIds(const TokenizerSpec& tokenizer);

// Chooses the targets of masked LM and hides them. Immutable.
class Masker {
 public:
  // `tokenizer` has a mask token and some OrdinaryIds.
  Masker(const TokenizerSpec& tokenizer, double probability, uint64_t seed);

  // How many targets a sample has with `length` ids inside its frame, which is the [CLS] and [SEP]s
  // that are not the corpus's own. At least one.
  int Count(int length) const;

  // Masks the tokens of `batch` from `begin` on, which are one sample, and appends its labels and
  // target tokens. Its first text is closed by the [SEP] at `first_end`, counted from `begin`.
  //
  // The frame is never chosen. Nor are other special tokens, unless there are too few ordinary
  // ones.
  void Apply(int32_t sample, int64_t epoch, int begin, int first_end, Batch& batch) const;

 private:
  // Tokens of a lower rank are chosen first.
  enum Rank : uint8_t { kOrdinary, kSpecial, kSeparator };

  double probability_;
  PhiloxKey positions_key_;
  PhiloxKey tokens_key_;
  int32_t mask_id_;
  std::vector<int32_t> ordinary_ids_;
  std::vector<Rank> ranks_;  // The rank of each id.
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_MASKER_H_
