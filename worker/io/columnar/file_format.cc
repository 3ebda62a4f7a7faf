#include "worker/io/columnar/file_format.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <system_error>

#include "common/base/file_descriptor.h"
#include "common/base/status_macros.h"
#include "worker/io/files/dataset_folder.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/unpack.h"

namespace shoal {
namespace {

using namespace std::string_view_literals;

struct Signature {
  ColumnarFormat format;
  std::string_view start;
  std::string_view end;
};

// Each start has a byte that no text has. A stream need not have its end marker, but every writer
// leaves one, and without it nobody can tell a stream that was cut between two batches.
constexpr Signature kSignatures[] = {
    {ColumnarFormat::kParquet, "PAR1\x15", "PAR1"},
    {ColumnarFormat::kArrowFile, "ARROW1\0"sv, "ARROW1"},
    {ColumnarFormat::kArrowStream, "\xff\xff\xff\xff", "\xff\xff\xff\xff\0\0\0\0"sv},
};

struct Ends {
  std::string first;
  std::string last;
};

absl::StatusOr<Ends> ReadEnds(const std::string& path) {
  ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
  ASSIGN_OR_RETURN(const int64_t size, file.Size());
  const int64_t length = std::min<int64_t>(size, 8);
  Ends ends = {std::string(length, '\0'), std::string(length, '\0')};
  RETURN_IF_ERROR(file.ReadAt(0, absl::MakeSpan(ends.first)));
  RETURN_IF_ERROR(file.ReadAt(size - length, absl::MakeSpan(ends.last)));
  return ends;
}

// Says what a file is that should be Parquet or Arrow, and has no such signature.
absl::Status RefuseForeign(const std::string& path, std::string_view advice) {
  const auto refuse = [&](std::string_view start) {
    if (start.empty()) return absl::OkStatus();
    return InputError(path, "is not a Parquet or Arrow file, for it begins with ",
                      Quoted(start.substr(0, std::min<size_t>(start.find('\n'), 40))), "; ",
                      advice);
  };
  // StreamUnpacked knows the other formats, such as Git LFS's pointers.
  RETURN_IF_ERROR(StreamUnpacked(path, std::numeric_limits<int64_t>::max(), refuse));
  return InputError(path, "is empty");
}

}  // namespace

absl::StatusOr<std::optional<ColumnarFormat>> FindColumnarFormat(const std::string& path,
                                                                 std::string_view data_format) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;
  const absl::StatusOr<Ends> ends = ReadEnds(path);
  if (!ends.ok()) return absl::InvalidArgumentError(ends.status().message());
  if (ends->last.ends_with("PARE") && ends->first.starts_with("PARE") && IsNamedColumnar(path)) {
    return InputError(path, "is an encrypted Parquet file; save it without encryption");
  }
  if (ends->first.starts_with("FEA1\0"sv)) {
    return InputError(path, "has Feather's first format; save it again with a newer pyarrow");
  }
  for (const Signature& signature : kSignatures) {
    if (!ends->first.starts_with(signature.start)) continue;
    if (ends->last.ends_with(signature.end)) return signature.format;
    return InputError(path, "the ", FormatName(signature.format),
                      " file was cut short, or is still being written; copy or save it again");
  }
  if (data_format == "parquet" || data_format == "arrow") {
    return RefuseForeign(path, "if it is text, leave data.format out");
  }
  if (data_format == "auto" && IsNamedColumnar(path)) {
    return RefuseForeign(path, "if it is text, rename it or set data.format");
  }
  return std::nullopt;
}

}  // namespace shoal
