#include "worker/io/files/text_file.h"

#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "worker/io/files/unpack.h"
#include "worker/io/files/utf8.h"

namespace shoal {
namespace {

// Returns the length of the first block of `text`, which is longer than a block.
size_t BlockLength(std::string_view text) {
  size_t end = text.rfind('\n', kTextBlockBytes - 1);
  if (end == std::string_view::npos) end = text.find_last_of(" \t", kTextBlockBytes - 1);
  if (end != std::string_view::npos) return end + 1;
  end = kTextBlockBytes;
  while (IsContinuationByte(text[end])) --end;
  return end;
}

}  // namespace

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

absl::Status StreamTextFile(const std::string& path, std::optional<EncodingKey> encoding,
                            absl::FunctionRef<absl::Status(std::string_view text)> consume) {
  TextDecoder decoder(path, std::move(encoding));
  std::string bytes;
  std::string text;
  const auto decode = [&](bool last) -> absl::Status {
    ASSIGN_OR_RETURN(const size_t used, decoder.Decode(bytes, last, text));
    bytes.erase(0, used);
    while (text.size() > kTextBlockBytes) {
      const size_t length = BlockLength(text);
      RETURN_IF_ERROR(consume(std::string_view(text).substr(0, length)));
      text.erase(0, length);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      StreamUnpacked(path, std::numeric_limits<int64_t>::max(), [&](std::string_view more) {
        bytes.append(more);
        return decode(/*last=*/false);
      }));
  RETURN_IF_ERROR(decode(/*last=*/true));
  return text.empty() ? absl::OkStatus() : consume(text);
}

std::vector<std::string_view> SplitLines(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  while (!lines.empty() && absl::StripAsciiWhitespace(lines.back()).empty()) lines.pop_back();
  return lines;
}

}  // namespace shoal
