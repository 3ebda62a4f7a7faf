// What BERT's tokenizer makes of single characters, as Hugging Face's `tokenizers` library has it.
#ifndef WORKER_IO_TOKENIZER_CHARACTERS_H_
#define WORKER_IO_TOKENIZER_CHARACTERS_H_

#include <cstdint>

namespace shoal {

// Each function takes a valid code point.

bool IsControlCharacter(int32_t code_point);  // Tab, LF and CR do not count.
bool IsPunctuation(int32_t code_point);       // All of ASCII's symbols count.
bool IsAccent(int32_t code_point);            // A non-spacing mark.
bool IsChineseCharacter(int32_t code_point);
bool IsWordCharacter(int32_t code_point);  // A regular expression's \w.

// Whether the library knows the character's decomposition and combining class.
bool IsNormalizable(int32_t code_point);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_CHARACTERS_H_
