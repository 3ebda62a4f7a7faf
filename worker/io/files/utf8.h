#ifndef WORKER_IO_FILES_UTF8_H_
#define WORKER_IO_FILES_UTF8_H_

#include <utf8proc.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace shoal {

inline constexpr int32_t kNotUtf8 = -1;

// Removes the first character of `text`, which is not empty, and returns it. A byte that starts no
// valid character is removed alone and gives kNotUtf8.
inline int32_t PopCodePoint(std::string_view& text) {
  int32_t code_point = static_cast<uint8_t>(text.front());
  utf8proc_ssize_t length = 1;
  if (code_point >= 0x80) {
    length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                              &code_point);
  }
  text.remove_prefix(length > 0 ? length : 1);
  return length > 0 ? code_point : kNotUtf8;
}

inline void AppendCodePoint(int32_t code_point, std::string& text) {
  uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code_point, bytes));
}

// Whether `byte` continues a character rather than starting one.
inline bool IsContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

// Tests Unicode's White_Space property. ASCII needs no table, which matters to the tokenizer.
inline bool IsUnicodeSpace(int32_t code_point) {
  if (code_point < 0xA0) {
    return code_point == ' ' || (code_point >= '\t' && code_point <= '\r') || code_point == 0x85;
  }
  const utf8proc_category_t category = utf8proc_category(code_point);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

// Returns `text` without the spaces around it, including no-break and zero-width ones.
inline std::string_view Trimmed(std::string_view text) {
  const char* begin = nullptr;
  const char* end = nullptr;
  while (!text.empty()) {
    const char* const at = text.data();
    const int32_t code_point = PopCodePoint(text);
    if (IsUnicodeSpace(code_point) || code_point == 0x200B || code_point == 0xFEFF) continue;
    if (begin == nullptr) begin = at;
    end = text.data();
  }
  return {begin, end};
}

}  // namespace shoal

#endif  // WORKER_IO_FILES_UTF8_H_
