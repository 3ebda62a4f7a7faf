// How byte-level BPE spells bytes in its vocabulary, and where it ends a word.
#ifndef WORKER_IO_TOKENIZER_BYTE_LEVEL_H_
#define WORKER_IO_TOKENIZER_BYTE_LEVEL_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace shoal {

// Returns the printable character, in UTF-8, that stands for `byte`. A space is "Ġ".
std::string SpellByte(uint8_t byte);

// Returns the first word of `text`, which is not empty, by GPT-2's pattern:
//
//   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
std::string_view FirstByteLevelWord(std::string_view text);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_BYTE_LEVEL_H_
