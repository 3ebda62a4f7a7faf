#include "worker/io/files/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/base/file_descriptor.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/zip.h"

namespace shoal {
namespace {

using Consumer = absl::FunctionRef<absl::Status(std::string_view)>;

constexpr int64_t kPieceBytes = 1 << 18;
constexpr std::string_view kGzipStart = "\x1f\x8b";
constexpr std::string_view kZipStart = "PK\3\4";
constexpr std::string_view kEmptyZipStart = "PK\5\6";

constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {kGzipStart, "packed twice; unpack it once"},
    {kZipStart, "packed twice; unpack it once"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV or text"},
    {"BZh91AY", "packed with bzip2; unpack it, or use gzip"},
    {"\xfd\x37zXZ", "packed with xz; unpack it, or use gzip"},
    {"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"},
    {"7z\xbc\xaf", "a 7-Zip archive; unpack it"},
    {"PAR1\x15", "a Parquet file; save it as JSON Lines or CSV"},
    {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` in its folder"},
};

absl::Status RefuseOtherFormats(const std::string& path, std::string_view start_of_content) {
  for (const auto& [start, description] : kOtherFormats) {
    if (start_of_content.starts_with(start)) return InputError(path, "is ", description);
  }
  constexpr size_t kTarMarkAt = 256;  // With the padding before it, which no text has.
  constexpr std::string_view kTarMark("\0ustar", 6);
  if (start_of_content.size() > kTarMarkAt &&
      start_of_content.substr(kTarMarkAt).starts_with(kTarMark)) {
    return InputError(path, "is a tar archive; unpack it");
  }
  return absl::OkStatus();
}

absl::Status TooLarge(const std::string& path, int64_t max_bytes) {
  return InputError(path, "holds more than the limit of ", Counted(max_bytes, "byte"));
}

absl::Status AsBadInput(const absl::Status& status) {
  return status.ok() ? status : absl::InvalidArgumentError(status.message());
}

// A mapping would count towards the process's memory as it is read.
absl::Status StreamPlain(const FileDescriptor& file, int64_t size, Consumer consume) {
  std::string piece;
  for (int64_t at = 0; at < size; at += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, size - at));
    RETURN_IF_ERROR(AsBadInput(file.ReadAt(at, absl::MakeSpan(piece))));
    RETURN_IF_ERROR(consume(piece));
  }
  return absl::OkStatus();
}

absl::Status StreamGzip(const std::string& path, const FileDescriptor& file, int64_t size,
                        Consumer consume) {
  z_stream stream = {};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) {
    return absl::ResourceExhaustedError("no memory to unpack a gzip file");
  }
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  std::string piece(kPieceBytes, '\0');
  bool member_ended = false;
  RETURN_IF_ERROR(StreamPlain(file, size, [&](std::string_view packed) -> absl::Status {
    while (true) {
      // `cat a.gz b.gz` is a gzip file too, and tape tools pad with zeros.
      if (member_ended) {
        packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
        if (packed.empty()) return absl::OkStatus();
        inflateReset(&stream);
      }
      stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
      stream.avail_in = packed.size();
      stream.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_out = piece.size();
      const int result = inflate(&stream, Z_NO_FLUSH);
      if (result == Z_BUF_ERROR) return absl::OkStatus();  // It needs more input.
      if (result != Z_OK && result != Z_STREAM_END) {
        return InputError(path, "the gzip file is damaged");
      }
      member_ended = result == Z_STREAM_END;
      packed.remove_prefix(packed.size() - stream.avail_in);
      RETURN_IF_ERROR(consume(std::string_view(piece).substr(0, piece.size() - stream.avail_out)));
    }
  }));
  return member_ended ? absl::OkStatus() : InputError(path, "the gzip file was cut short");
}

}  // namespace

absl::Status StreamUnpacked(const std::string& path, int64_t max_bytes, Consumer consume) {
  const absl::StatusOr<FileDescriptor> file = FileDescriptor::Open(path, O_RDONLY);
  RETURN_IF_ERROR(AsBadInput(file.status()));
  struct stat info = {};
  if (fstat(file->number(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return InputError(path, "cannot read: it is ",
                      S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
  }
  if (info.st_size > max_bytes) return TooLarge(path, max_bytes);
  std::string start(std::min<int64_t>(info.st_size, kZipStart.size()), '\0');
  RETURN_IF_ERROR(AsBadInput(file->ReadAt(0, absl::MakeSpan(start))));

  int64_t total = 0;
  const auto check_and_consume = [&](std::string_view bytes) -> absl::Status {
    if (total == 0) RETURN_IF_ERROR(RefuseOtherFormats(path, bytes));
    total += std::ssize(bytes);
    return total > max_bytes ? TooLarge(path, max_bytes) : consume(bytes);
  };
  if (start.starts_with(kGzipStart)) {
    return StreamGzip(path, *file, info.st_size, check_and_consume);
  }
  if (start == kZipStart || start == kEmptyZipStart) {
    return StreamOnlyFileOfZip(path, check_and_consume);
  }
  return StreamPlain(*file, info.st_size, check_and_consume);
}

absl::StatusOr<std::string> ReadUnpacked(const std::string& path, int64_t max_bytes) {
  std::string content;
  RETURN_IF_ERROR(StreamUnpacked(path, max_bytes, [&content](std::string_view bytes) {
    content.append(bytes);
    return absl::OkStatus();
  }));
  return content;
}

}  // namespace shoal
