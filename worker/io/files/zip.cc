#include "worker/io/files/zip.h"

#include <zip.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "worker/io/files/file_list.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

constexpr size_t kPieceBytes = 1 << 18;

absl::Status Unreadable(const std::string& path, std::string_view reason) {
  return InputError(path, "cannot unpack the zip archive: ", Printable(reason));
}

bool IsHidden(std::string_view part) {
  return part == "__MACOSX" || (part.starts_with('.') && part != "." && part != "..");
}

absl::StatusOr<zip_uint64_t> FindOnlyFile(const std::string& path, zip_t* archive) {
  std::vector<std::string> names;
  std::vector<zip_uint64_t> data;
  std::vector<zip_uint64_t> clutter;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* const stored_name = zip_get_name(archive, index, 0);
    if (stored_name == nullptr) return Unreadable(path, zip_strerror(archive));
    const std::string_view name = stored_name;
    if (name == "[Content_Types].xml" || name == "mimetype") {
      return InputError(path, "is a workbook or a document; save it as CSV or text");
    }
    const std::vector<std::string_view> parts = absl::StrSplit(name, absl::ByAnyChar("/\\"));
    if (parts.back().empty() || std::ranges::any_of(parts, IsHidden)) continue;
    names.emplace_back(name);
    (IsClutter(parts.back()) ? clutter : data).push_back(index);
  }
  if (data.empty()) data = clutter;
  if (data.size() == 1) return data.front();
  if (data.empty()) return InputError(path, "the zip archive holds no file");
  return InputError(path, "the zip archive holds ", Counted(std::ssize(names), "file"), " (",
                    Listed(names, 4), "); unpack it, and name the one to read");
}

}  // namespace

absl::Status StreamOnlyFileOfZip(const std::string& path,
                                 absl::FunctionRef<absl::Status(std::string_view bytes)> consume) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (archive == nullptr) return InputError(path, "the zip archive is damaged or was cut short");
  ASSIGN_OR_RETURN(const zip_uint64_t index, FindOnlyFile(path, archive.get()));
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive.get(), index, 0), zip_fclose);
  if (file == nullptr) return Unreadable(path, zip_strerror(archive.get()));
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const zip_int64_t size = zip_fread(file.get(), piece.data(), piece.size());
    if (size < 0) return Unreadable(path, zip_file_strerror(file.get()));
    if (size == 0) return absl::OkStatus();
    RETURN_IF_ERROR(consume(std::string_view(piece).substr(0, size)));
  }
}

}  // namespace shoal
