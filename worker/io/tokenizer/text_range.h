#ifndef WORKER_IO_TOKENIZER_TEXT_RANGE_H_
#define WORKER_IO_TOKENIZER_TEXT_RANGE_H_

#include <cstdint>

namespace shoal {

// The bytes of a text from `begin` up to `end`.
struct TextRange {
  int32_t begin = 0;
  int32_t end = 0;

  bool operator==(const TextRange&) const = default;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TEXT_RANGE_H_
