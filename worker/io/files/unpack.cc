#include "worker/io/files/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <clocale>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/file_descriptor.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

using Consumer = absl::FunctionRef<absl::Status(std::string_view)>;

constexpr int64_t kPieceBytes = 1 << 18;
constexpr std::string_view kGzipStart = "\x1f\x8b";

// What libarchive may read. A new kind of compression goes here and into kPackedExtensions.
constexpr std::array kArchiveFormats = {
    archive_read_support_filter_bzip2, archive_read_support_filter_xz,
    archive_read_support_filter_zstd,  archive_read_support_format_zip_seekable,
    archive_read_support_format_raw,   archive_read_support_format_empty};

// How unpacked content starts if no reader can use it, and what the file then is.
constexpr std::pair<std::string_view, std::string_view> kRefusedFormats[] = {
    {kGzipStart, "packed twice; unpack it once"},
    {"PK\3\4", "a zip archive that is damaged, cut short or packed twice"},
    {"PK\5\6", "a zip archive that holds no file"},
    {"\xfd\x37zXZ", "damaged or packed twice"},
    {"\x28\xb5\x2f\xfd", "damaged or packed twice"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV or text"},
    {"7z\xbc\xaf", "a 7-Zip archive; unpack it"},
    {"PAR1\x15", "a Parquet file, which can only be the data of a text task, and not packed"},
    {{"ARROW1\0", 7}, "an Arrow file, which can only be the data of a text task, and not packed"},
    {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` in its folder"},
};

absl::Status RefuseOtherFormats(const std::string& path, std::string_view start_of_content) {
  for (const auto& [start, description] : kRefusedFormats) {
    if (start_of_content.starts_with(start)) return InputError(path, "is ", description);
  }
  // In bzip2's signature, a digit for the block size follows "BZh".
  if (start_of_content.starts_with("BZh") && start_of_content.substr(0, 7).ends_with("1AY")) {
    return InputError(path, "is damaged or packed twice");
  }
  constexpr size_t kTarMarkAt = 256;  // The mark includes the NUL before it, which no text has.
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

// Walks the entries of a zip archive. Any other file has one entry, or none if it is empty.
class ArchiveReader {
 public:
  // Reads `bytes` if they are given, and otherwise the file at `path`.
  static absl::StatusOr<ArchiveReader> Open(const std::string& path,
                                            std::optional<std::string_view> bytes = std::nullopt) {
    ArchiveReader reader(path);
    archive* const handle = reader.handle_.get();
    // A filter that lacks its library would start a program, and warns of that when it is added.
    for (const auto add : kArchiveFormats) CHECK_EQ(add(handle), ARCHIVE_OK);
    const int result = bytes ? archive_read_open_memory(handle, bytes->data(), bytes->size())
                             : archive_read_open_filename(handle, path.c_str(), kPieceBytes);
    if (result != ARCHIVE_OK) return reader.Failure();
    RETURN_IF_ERROR(reader.Next());
    return reader;
  }

  bool is_zip() const { return archive_format(handle_.get()) == ARCHIVE_FORMAT_ZIP; }
  int64_t packed_bytes_read() const { return archive_filter_bytes(handle_.get(), -1); }
  // The current entry's name, or nothing after the last entry.
  const std::optional<std::string>& entry() const { return entry_; }

  absl::Status Next() {
    // libarchive converts names to the thread's locale, and drops those that it cannot convert.
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t previous = uselocale(kUtf8);
    const absl::Cleanup restore = [previous] { uselocale(previous); };
    archive_entry* header = nullptr;
    const int result = archive_read_next_header(handle_.get(), &header);
    entry_.reset();
    if (result < ARCHIVE_WARN) return Failure();
    if (result == ARCHIVE_EOF) return absl::OkStatus();
    const char* const name = archive_entry_pathname(header);
    entry_ = name == nullptr ? "?" : name;
    is_regular_ = archive_entry_filetype(header) == AE_IFREG;
    return absl::OkStatus();
  }

  // Passes the current entry's content, if there is an entry, to `consume`.
  absl::Status Stream(Consumer consume) {
    // libarchive would give any other kind of entry, such as a link, as empty.
    if (entry_ && !is_regular_) return InputError(path_, Quoted(*entry_), " is not a regular file");
    while (entry_) {
      const void* data = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int result = archive_read_data_block(handle_.get(), &data, &size, &offset);
      if (result == ARCHIVE_EOF) break;
      if (result != ARCHIVE_OK) return Failure();
      RETURN_IF_ERROR(consume({static_cast<const char*>(data), size}));
    }
    return absl::OkStatus();
  }

 private:
  explicit ArchiveReader(std::string path) : path_(std::move(path)) {}

  absl::Status Failure() const {
    return InputError(path_, "cannot be unpacked, and may be damaged or cut short: ",
                      Printable(absl::NullSafeStringView(archive_error_string(handle_.get()))));
  }

  std::string path_;
  std::unique_ptr<archive, int (*)(archive*)> handle_{archive_read_new(), archive_read_free};
  std::optional<std::string> entry_;
  bool is_regular_ = false;
};

bool IsHidden(std::string_view part) {
  return part == "__MACOSX" || (part.starts_with('.') && part != "." && part != "..");
}

// Returns the index of the one entry of `zip` that is data. Folders, hidden files and macOS's
// additions do not count, nor do READMEs and licences beside another file.
absl::StatusOr<int64_t> FindOnlyFile(const std::string& path, ArchiveReader& zip) {
  std::vector<std::string> names;
  std::vector<int64_t> data;
  std::vector<int64_t> clutter;
  for (int64_t index = 0; zip.entry(); ++index) {
    const std::string name = *zip.entry();
    RETURN_IF_ERROR(zip.Next());
    if (name == "[Content_Types].xml" || name == "mimetype") {
      return InputError(path, "is a workbook or a document; save it as CSV or text");
    }
    const std::vector<std::string_view> parts = absl::StrSplit(name, absl::ByAnyChar("/\\"));
    if (parts.back().empty() || std::ranges::any_of(parts, IsHidden)) continue;
    names.push_back(name);
    (IsClutter(parts.back()) ? clutter : data).push_back(index);
  }
  if (data.empty()) data = clutter;
  if (data.size() == 1) return data.front();
  if (data.empty()) return InputError(path, "the zip archive holds no file");
  return InputError(path, "the zip archive holds ", Counted(std::ssize(names), "file"), " (",
                    Listed(names, 4), "); unpack it, and name the one to read");
}

absl::Status StreamArchive(const std::string& path, int64_t size, Consumer consume) {
  ASSIGN_OR_RETURN(ArchiveReader reader, ArchiveReader::Open(path));
  if (reader.is_zip()) {
    ASSIGN_OR_RETURN(int64_t index, FindOnlyFile(path, reader));
    ASSIGN_OR_RETURN(reader, ArchiveReader::Open(path));
    for (; index > 0; --index) RETURN_IF_ERROR(reader.Next());
    return reader.Stream(consume);
  }
  RETURN_IF_ERROR(reader.Stream(consume));
  // libarchive ends a bzip2 file without an error at a later stream whose header is damaged.
  if (reader.packed_bytes_read() < size) return InputError(path, "is damaged or was cut short");
  return absl::OkStatus();
}

// zlib reads gzip, because libarchive ignores gzip's checksums and so returns damaged content.
absl::Status StreamGzip(const std::string& path, const FileDescriptor& file, int64_t size,
                        Consumer consume) {
  z_stream stream = {};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) {
    return absl::ResourceExhaustedError("no memory to unpack a gzip file");
  }
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  std::string input;
  std::string_view packed;
  std::string piece(kPieceBytes, '\0');
  int result = Z_OK;
  for (int64_t at = 0;;) {
    // `cat a.gz b.gz` is a gzip file too, and tape tools pad with zeros.
    if (result == Z_STREAM_END) {
      packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
      if (packed.empty() && at == size) return absl::OkStatus();
      inflateReset(&stream);
    }
    if (packed.empty() && at < size) {
      input.resize(std::min(kPieceBytes, size - at));
      RETURN_IF_ERROR(AsBadInput(file.ReadAt(at, absl::MakeSpan(input))));
      packed = input;
      at += std::ssize(input);
      continue;
    }
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = packed.size();
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      return InputError(path, "the gzip file ",
                        result == Z_BUF_ERROR ? "was cut short" : "is damaged");
    }
    packed.remove_prefix(packed.size() - stream.avail_in);
    RETURN_IF_ERROR(consume(std::string_view(piece).substr(0, piece.size() - stream.avail_out)));
  }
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
  std::string start(std::min<int64_t>(info.st_size, kGzipStart.size()), '\0');
  RETURN_IF_ERROR(AsBadInput(file->ReadAt(0, absl::MakeSpan(start))));

  int64_t total = 0;
  const auto check_and_consume = [&](std::string_view bytes) -> absl::Status {
    if (total == 0) RETURN_IF_ERROR(RefuseOtherFormats(path, bytes));
    total += std::ssize(bytes);
    return total > max_bytes ? TooLarge(path, max_bytes) : consume(bytes);
  };
  return start == kGzipStart ? StreamGzip(path, *file, info.st_size, check_and_consume)
                             : StreamArchive(path, info.st_size, check_and_consume);
}

absl::StatusOr<std::string> ReadUnpacked(const std::string& path, int64_t max_bytes) {
  std::string content;
  RETURN_IF_ERROR(StreamUnpacked(path, max_bytes, [&content](std::string_view bytes) {
    content.append(bytes);
    return absl::OkStatus();
  }));
  return content;
}

absl::StatusOr<std::string> ReadZipMember(const std::string& place, std::string_view zip,
                                          std::string_view member, int64_t max_bytes) {
  ASSIGN_OR_RETURN(ArchiveReader reader, ArchiveReader::Open(place, zip));
  if (!reader.is_zip()) return InputError(place, "is not a sound zip archive");
  while (reader.entry() && reader.entry() != member) RETURN_IF_ERROR(reader.Next());
  if (!reader.entry()) return InputError(place, "the archive has no ", member);
  std::string content;
  RETURN_IF_ERROR(reader.Stream([&](std::string_view bytes) {
    return std::ssize(content.append(bytes)) > max_bytes ? TooLarge(place, max_bytes)
                                                         : absl::OkStatus();
  }));
  return content;
}

std::string_view WithoutPackedExtension(std::string_view name) {
  for (const std::string_view extension : kPackedExtensions) absl::ConsumeSuffix(&name, extension);
  return name;
}

}  // namespace shoal
