// Turns text as editors and spreadsheets save it into UTF-8.
#ifndef COMMON_BASE_TEXT_DECODER_H_
#define COMMON_BASE_TEXT_DECODER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The config key `data.encoding`, for the files that it governs.
struct EncodingKey {
  std::string name;  // One of ICU's names, or empty if the key is not set.
  std::string place = "data.encoding";
};

// Decodes one file, whole or piece by piece, into valid UTF-8 with no byte-order mark or NUL. The
// encoding is the one that a byte-order mark declares, else the one that `key` names, else UTF-8.
// CRLF becomes LF; so does a lone CR if the first line ends with one.
class TextDecoder {
 public:
  // `path` is for messages. A file that no key governs has no `key`, and its messages name none.
  TextDecoder(std::string path, std::optional<EncodingKey> key);
  ~TextDecoder();

  // Appends whole characters to `text`, and returns how many of `bytes` it took: all, if these are
  // the file's `last`. The next call's bytes start with the rest. Faults are InvalidArgument.
  absl::StatusOr<size_t> Decode(std::string_view bytes, bool last, std::string& text);

  // The name of the file's encoding, once Decode has taken bytes.
  const std::string& encoding() const { return encoding_; }

 private:
  class Converter;

  absl::Status Start(std::string_view bytes);
  absl::Status Append(std::string_view piece, std::string& text);
  void AppendLoneReturns(std::string& text);
  absl::Status Fault(std::string_view cause, std::string_view example, std::string& text);

  std::string path_;
  std::optional<EncodingKey> key_;
  std::string encoding_ = "UTF-8";
  bool has_mark_ = false;
  std::unique_ptr<Converter> converter_;
  bool at_start_ = true;
  int64_t line_ = 1;
  int64_t pending_returns_ = 0;  // The CRs at the end of the text so far, which an LF may follow.
  std::optional<bool> lone_return_ends_lines_;
};

}  // namespace shoal

#endif  // COMMON_BASE_TEXT_DECODER_H_
