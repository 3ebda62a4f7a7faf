#ifndef WORKER_IO_FILES_TEXT_FILE_H_
#define WORKER_IO_FILES_TEXT_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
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

inline constexpr size_t kTextBlockBytes = 1 << 20;

// Passes what ReadTextFile would give to `consume`, in constant memory, and stops at the first
// failure of either. A block has 1 to kTextBlockBytes bytes. It ends after a line end if it holds
// one, else after a space or tab, else between characters; where depends on the text alone.
absl::Status StreamTextFile(const std::string& path, std::optional<EncodingKey> encoding,
                            absl::FunctionRef<absl::Status(std::string_view text)> consume);

// The lines of a TextFile's text, without the blank ones at its end.
std::vector<std::string_view> SplitLines(std::string_view text);

}  // namespace shoal

#endif  // WORKER_IO_FILES_TEXT_FILE_H_
