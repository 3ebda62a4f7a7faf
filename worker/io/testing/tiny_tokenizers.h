// The tokenizer.json of a tiny tokenizer of RoBERTa's and of XLM-R's kind. In both, the ids 0 to 4
// are <s>, <pad>, </s>, <unk> and <mask>, which takes in the spaces before it.
#ifndef WORKER_IO_TESTING_TINY_TOKENIZERS_H_
#define WORKER_IO_TESTING_TINY_TOKENIZERS_H_

#include <string>

namespace shoal {

// Has tokens for a, b, s, an apostrophe, a space, a line feed and the two bytes of "é", and merges
// that make "aa", "ab", " a", " ab" and "'s", in that order.
std::string TinyBpeJson();

// Has the pieces "▁", a, b, "é", "aa", "ab" and "▁a". Its normalizer turns "A" into "a", "Æ" into
// "ab", a tab into a space and an "e" with a combining acute into "é", and drops U+0001.
std::string TinyUnigramJson();

}  // namespace shoal

#endif  // WORKER_IO_TESTING_TINY_TOKENIZERS_H_
