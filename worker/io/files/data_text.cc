#include "worker/io/files/data_text.h"

#include <cstdint>
#include <limits>

#include "common/base/status_macros.h"
#include "worker/io/files/unpack.h"

namespace shoal {
namespace {

// A damaged archive yields bytes that are no text before its checksum fails. So unpacking goes on
// this far after such bytes, to name the better cause.
constexpr int64_t kBytesAfterFault = 256 << 20;

}  // namespace

absl::StatusOr<DataText> ReadDataText(const std::string& path, const EncodingKey& encoding) {
  TextDecoder decoder(path, encoding);
  DataText file;
  std::string bytes;
  std::string piece;
  const auto decode = [&](bool last) -> absl::Status {
    piece.clear();
    ASSIGN_OR_RETURN(const size_t used, decoder.Decode(bytes, last, piece));
    bytes.erase(0, used);
    file.characters.append(piece);
    return absl::OkStatus();
  };
  absl::Status decoded;
  int64_t skipped = 0;
  RETURN_IF_ERROR(
      StreamUnpacked(path, std::numeric_limits<int64_t>::max(), [&](std::string_view more) {
        if (!decoded.ok()) {
          skipped += std::ssize(more);
          return skipped > kBytesAfterFault ? decoded : absl::OkStatus();
        }
        bytes.append(more);
        decoded = decode(/*last=*/false);
        return SpillSpace::OfProcess().Check();
      }));
  RETURN_IF_ERROR(decoded);
  RETURN_IF_ERROR(decode(/*last=*/true));
  file.encoding = decoder.encoding();
  return file;
}

}  // namespace shoal
