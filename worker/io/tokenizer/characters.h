// What tokenizers make of single characters, as Hugging Face's `tokenizers` library has it.
#ifndef WORKER_IO_TOKENIZER_CHARACTERS_H_
#define WORKER_IO_TOKENIZER_CHARACTERS_H_

#include <cstdint>
#include <string_view>

namespace shoal {

// The functions on text take any bytes. A byte that starts no valid character counts as one.

// `text` is not empty.
std::string_view FirstCharacter(std::string_view text);
// The result is empty if `text` is.
std::string_view LastCharacter(std::string_view text);

// Spaces are the characters with Unicode's White_Space property.
std::string_view LeadingSpaces(std::string_view text);
std::string_view TrailingSpaces(std::string_view text);

// Each function below takes a valid code point.

bool IsControlCharacter(int32_t code_point);  // Tab, LF and CR do not count.
bool IsPunctuation(int32_t code_point);       // All of ASCII's symbols count.
bool IsAccent(int32_t code_point);            // A non-spacing mark.
bool IsChineseCharacter(int32_t code_point);
bool IsWordCharacter(int32_t code_point);  // A regular expression's \w.

// Whether the library knows the character's decomposition and combining class.
bool IsNormalizable(int32_t code_point);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_CHARACTERS_H_
