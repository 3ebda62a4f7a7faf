#ifndef WORKER_IO_FILES_TEXT_FILE_H_
#define WORKER_IO_FILES_TEXT_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/text_decoder.h"  // IWYU pragma: export
#include "common/config/config.h"

namespace shoal {

struct TextFile {
  std::string text;  // Valid UTF-8 with no byte-order mark or NUL. Lines end with LF.
  std::string encoding;
};

inline EncodingKey DataEncoding(const Config& config) {
  return {config.data.encoding, config.Place("data.encoding")};
}

// Unpacks a text file as ReadUnpacked does, and decodes it as TextDecoder does.
absl::StatusOr<TextFile> ReadTextFile(const std::string& path, int64_t max_bytes,
                                      std::optional<EncodingKey> encoding = std::nullopt);

// The lines of a TextFile's text, without the blank ones at its end.
std::vector<std::string_view> SplitLines(std::string_view text);

}  // namespace shoal

#endif  // WORKER_IO_FILES_TEXT_FILE_H_
