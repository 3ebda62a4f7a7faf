#include "ps/checkpoint/checksums.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMaxDescriptionBytes = 256 << 20;

// The file is read in blocks, because a mapping would count as the server's memory.
absl::StatusOr<std::string> LineFor(const FileDescriptor& file, std::string_view name) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  ASSIGN_OR_RETURN(const int64_t size, file.Size());
  std::vector<char> block(std::min<int64_t>(size, 1 << 20));
  for (int64_t offset = 0; offset < size; offset += std::ssize(block)) {
    const absl::Span<char> part = absl::MakeSpan(block).subspan(0, size - offset);
    RETURN_IF_ERROR(file.ReadAt(offset, part));
    XXH3_64bits_update(hash.get(), part.data(), part.size());
  }
  return absl::StrCat("XXH3 (", name,
                      ") = ", absl::Hex(XXH3_64bits_digest(hash.get()), absl::kZeroPad16), "\n");
}

absl::StatusOr<FileDescriptor> OpenNeeded(const std::string& folder, std::string_view name) {
  const std::string path = absl::StrCat(folder, "/", name);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    return absl::DataLossError(path + " is missing");
  }
  return FileDescriptor::Open(path, O_RDONLY);
}

}  // namespace

absl::StatusOr<std::string> ChecksumLine(const std::string& folder, std::string_view name) {
  ASSIGN_OR_RETURN(const FileDescriptor file,
                   FileDescriptor::Open(absl::StrCat(folder, "/", name), O_RDONLY));
  return LineFor(file, name);
}

absl::Status WriteChecksums(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  std::string checksums;
  for (const std::string& name : names) {
    if (name == kChecksumFile || !IsPlainFileName(name)) continue;
    ASSIGN_OR_RETURN(const std::string line, ChecksumLine(folder, name));
    checksums += line;
  }
  return WriteFileAtomically(absl::StrCat(folder, "/", kChecksumFile), checksums);
}

absl::StatusOr<std::vector<FileDescriptor>> OpenChecked(
    const std::string& folder, const std::vector<std::string_view>& names) {
  std::vector<FileDescriptor> files;
  for (const std::string_view name : names) {
    ASSIGN_OR_RETURN(FileDescriptor file, OpenNeeded(folder, name));
    files.push_back(std::move(file));
  }
  ASSIGN_OR_RETURN(const FileDescriptor checksum_file, OpenNeeded(folder, kChecksumFile));
  ASSIGN_OR_RETURN(const std::string checksums, ReadAll(checksum_file));
  for (size_t i = 0; i < names.size(); ++i) {
    ASSIGN_OR_RETURN(const std::string line, LineFor(files[i], names[i]));
    if (absl::StrContains(checksums, line)) continue;
    return absl::DataLossError(
        absl::StrCat(folder, "/", names[i], ": its checksum does not match"));
  }
  return files;
}

absl::StatusOr<std::string> ReadAll(const FileDescriptor& file) {
  ASSIGN_OR_RETURN(const int64_t size, file.Size());
  // A longer file is cut, and is then found to be damaged.
  std::string bytes(std::min(size, kMaxDescriptionBytes), '\0');
  RETURN_IF_ERROR(file.ReadAt(0, absl::MakeSpan(bytes)));
  return bytes;
}

}  // namespace shoal::ps
