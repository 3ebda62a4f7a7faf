// Turns text as editors and spreadsheets save it into UTF-8.
#ifndef COMMON_ENCODING_TEXT_DECODER_H_
#define COMMON_ENCODING_TEXT_DECODER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

enum class TextEncoding { kUtf8, kUtf16, kWindows1252 };

inline std::optional<TextEncoding> EncodingNamed(std::string_view name) {
  if (name.empty()) return std::nullopt;
  if (name == "utf-8") return TextEncoding::kUtf8;
  return name == "utf-16" ? TextEncoding::kUtf16 : TextEncoding::kWindows1252;
}

// Decodes one file, whole or piece by piece, into valid UTF-8 with no byte-order mark or NUL.
// Without `encoding` it goes by the mark, then by the content: UTF-16, UTF-8, and else
// Windows-1252. CRLF becomes LF; so does a lone CR if the first line ends with one.
class TextDecoder {
 public:
  // `path` is for messages.
  TextDecoder(std::string path, std::optional<TextEncoding> encoding)
      : path_(std::move(path)), given_(encoding) {}

  // Appends whole characters to `text`, and returns how many of `bytes` they took: all, if these
  // are the file's `last`. The next call's bytes start with the rest. Faults are InvalidArgument.
  absl::StatusOr<size_t> Decode(std::string_view bytes, bool last, std::string& text);

  // Of the bytes so far.
  TextEncoding encoding() const { return encoding_; }

 private:
  absl::Status Start(std::string_view bytes);
  int32_t Utf16Unit(std::string_view bytes, size_t at) const;
  size_t SafeLength(std::string_view bytes) const;
  absl::Status FromUtf16(std::string_view bytes);
  absl::Status FromSingleBytes(std::string_view bytes);
  void UnifyLineEnds(std::string& text);
  int64_t LineAfter(std::string_view start_of_piece) const;
  absl::Status Fault(int64_t line, std::string_view cause) const;

  std::string path_;
  std::optional<TextEncoding> given_;
  TextEncoding encoding_ = TextEncoding::kUtf8;
  bool started_ = false;
  bool big_endian_ = false;
  std::optional<bool> lone_cr_ends_lines_;
  std::string piece_;  // What the current call decodes.
  int64_t lines_before_ = 0;

  // The evidence for and against UTF-8.
  int64_t wide_characters_ = 0;
  int64_t bad_bytes_ = 0;
  int64_t first_bad_line_ = 0;
  char first_bad_byte_ = 0;
};

// "UTF-8", "UTF-16" or "Windows-1252".
std::string_view DescribeEncoding(TextEncoding encoding);

}  // namespace shoal

#endif  // COMMON_ENCODING_TEXT_DECODER_H_
