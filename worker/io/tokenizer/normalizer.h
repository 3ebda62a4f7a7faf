#ifndef WORKER_IO_TOKENIZER_NORMALIZER_H_
#define WORKER_IO_TOKENIZER_NORMALIZER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

struct NormalizerOptions {
  bool lowercase = true;
  std::optional<bool> strip_accents;  // If unset, it follows `lowercase`.
  bool split_chinese = true;          // Each Chinese character is a word.
};

// BERT's normalisation. It also drops control characters and bytes that are not UTF-8, and turns
// every kind of space into a plain one. `origins`, if given, is set to the character of `text` that
// each byte of the result came from.
std::string Normalize(std::string_view text, const NormalizerOptions& options,
                      std::vector<std::string_view>* origins = nullptr);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_NORMALIZER_H_
