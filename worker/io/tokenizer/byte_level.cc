#include "worker/io/tokenizer/byte_level.h"

#include <unicode/uchar.h>

#include "absl/strings/ascii.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

// To the regular expressions of the `tokenizers` library, characters from later versions of Unicode
// are neither letters nor numbers. tests/parity/test_tokenizer.py tries every character, and so
// shows when the library has moved.
constexpr int kLibraryUnicodeVersion = 16;

enum class CharacterClass { kLetter, kNumber, kSpace, kOther };

CharacterClass PopClass(std::string_view& text) {
  using enum CharacterClass;
  const int32_t code_point = PopCodePoint(text);
  if (code_point == kNotUtf8) return kOther;
  if (IsUnicodeSpace(code_point)) return kSpace;
  if (code_point < 0x80) {
    if (absl::ascii_isalpha(code_point)) return kLetter;
    return absl::ascii_isdigit(code_point) ? kNumber : kOther;
  }
  UVersionInfo age;
  u_charAge(code_point, age);
  if (age[0] > kLibraryUnicodeVersion) return kOther;
  const uint32_t category = U_GET_GC_MASK(code_point);
  if ((category & U_GC_L_MASK) != 0) return kLetter;
  return (category & U_GC_N_MASK) != 0 ? kNumber : kOther;
}

bool IsPrintable(int byte) { return (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD); }

}  // namespace

std::string SpellByte(uint8_t byte) {
  int32_t code_point = byte;
  if (!IsPrintable(byte)) {
    // The bytes that Latin-1 does not print take the characters from U+0100 on, in their order.
    code_point = 0x100;
    for (int earlier = 0; earlier < byte; ++earlier) code_point += IsPrintable(earlier) ? 0 : 1;
  }
  std::string spelling;
  AppendCodePoint(code_point, spelling);
  return spelling;
}

std::string_view FirstByteLevelWord(std::string_view text) {
  if (text.front() == '\'') {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.starts_with(ending)) return text.substr(0, ending.size());
    }
  }
  std::string_view rest = text.substr(text.size() > 1 && text.front() == ' ' ? 1 : 0);
  const CharacterClass first = PopClass(rest);
  for (std::string_view after = rest; !after.empty() && PopClass(after) == first;) rest = after;
  std::string_view word = text.substr(0, text.size() - rest.size());
  if (first == CharacterClass::kSpace && !rest.empty()) {
    // The last of several spaces is left for the word that follows.
    const size_t last = LastCharacter(word).size();
    if (last < word.size()) word.remove_suffix(last);
  }
  return word;
}

}  // namespace shoal
