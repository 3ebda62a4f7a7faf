#include "worker/io/files/text_file.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "worker/io/files/unpack.h"

namespace shoal {

absl::StatusOr<TextFile> ReadTextFile(const std::string& path, int64_t max_bytes,
                                      std::optional<EncodingKey> encoding) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadUnpacked(path, max_bytes));
  TextDecoder decoder(path, std::move(encoding));
  TextFile file;
  file.text.reserve(bytes.size());
  RETURN_IF_ERROR(decoder.Decode(bytes, /*last=*/true, file.text).status());
  file.encoding = decoder.encoding();
  return file;
}

std::vector<std::string_view> SplitLines(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  while (!lines.empty() && absl::StripAsciiWhitespace(lines.back()).empty()) lines.pop_back();
  return lines;
}

}  // namespace shoal
