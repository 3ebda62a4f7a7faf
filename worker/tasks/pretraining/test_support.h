// A small vocabulary and random text in it, for the tests of corpora.
#ifndef WORKER_TASKS_PRETRAINING_TEST_SUPPORT_H_
#define WORKER_TASKS_PRETRAINING_TEST_SUPPORT_H_

#include <cstdint>
#include <random>

#include "absl/strings/str_cat.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal::pretraining {

enum TestId : int32_t { kPadId, kUnkId, kClsId, kSepId, kMaskId, kSuffixId, kFirstWordId };

// The special tokens, "##s", and then for each id N the word "wN".
inline TokenizerSpec TestTokenizer(int size) {
  TokenizerSpec spec = {.vocabulary = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s"}};
  for (int32_t id = 0; id < kSuffixId; ++id) {
    spec.added.push_back({spec.vocabulary[id], id, /*special=*/true, /*normalized=*/false});
  }
  for (int32_t id = kFirstWordId; id < size; ++id) spec.vocabulary.push_back(absl::StrCat("w", id));
  return spec;
}

// Draws a number from `low` to `high`, both included.
inline int Between(std::mt19937& random, int low, int high) {
  return low + static_cast<int>(random() % (high - low + 1));
}

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_TEST_SUPPORT_H_
