#include "ps/checkpoint/checksums.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "ps/checkpoint/bulk_file.h"
#include "ps/checkpoint/xxh3_avx2.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMaxDescriptionBytes = 256 << 20;

}  // namespace

Checksum::Checksum()
    : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  XXH3_64bits_reset(state_.get());
}

void Checksum::Add(std::string_view bytes) {
  if (__builtin_cpu_supports("avx2")) {
    return UpdateXxh3WithAvx2(state_.get(), bytes.data(), bytes.size());
  }
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

// The file is read in blocks, because a mapping would count as the server's memory.
absl::Status Checksum::AddFile(const FileDescriptor& file, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const int64_t size, file.Size());
  posix_fadvise(file.number(), 0, 0, POSIX_FADV_NORMAL);  // A DirectFile turns reading ahead off.
  std::vector<char> block(std::min<int64_t>(size, 1 << 20));
  for (int64_t offset = 0; offset < size; offset += std::ssize(block)) {
    if (stop.stop_requested()) return absl::CancelledError("the check was given up");
    const absl::Span<char> part = absl::MakeSpan(block).subspan(0, size - offset);
    RETURN_IF_ERROR(file.ReadAt(offset, part));
    Add({part.data(), part.size()});
    DropFromCache(file, 0, offset);
  }
  return absl::OkStatus();
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

std::string Checksum::Line(std::string_view name) const { return ChecksumLine(name, value()); }

uint64_t ChecksumOf(std::string_view bytes) {
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value();
}

std::string ChecksumLine(std::string_view name, uint64_t checksum) {
  return absl::StrCat("XXH3 (", name, ") = ", absl::Hex(checksum, absl::kZeroPad16), "\n");
}

absl::StatusOr<std::string> ChecksumLine(const std::string& folder, std::string_view name) {
  ASSIGN_OR_RETURN(const FileDescriptor file,
                   FileDescriptor::Open(absl::StrCat(folder, "/", name), O_RDONLY));
  Checksum checksum;
  RETURN_IF_ERROR(checksum.AddFile(file));
  return checksum.Line(name);
}

absl::Status WriteChecksums(const std::string& folder,
                            const std::map<std::string_view, std::string>& known_lines) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  std::string checksums;
  for (const std::string& name : names) {
    if (name == kChecksumFile || !IsPlainFileName(name)) continue;
    if (const auto known = known_lines.find(name); known != known_lines.end()) {
      checksums += known->second;
      continue;
    }
    ASSIGN_OR_RETURN(const std::string line, ChecksumLine(folder, name));
    checksums += line;
  }
  return WriteFileAtomically(absl::StrCat(folder, "/", kChecksumFile), checksums);
}

absl::StatusOr<ChecksumList> ChecksumList::Read(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<FileDescriptor> files, OpenNeeded(folder, {kChecksumFile}));
  ChecksumList list;
  list.folder_ = folder;
  ASSIGN_OR_RETURN(list.lines_, ReadAll(files.front()));
  return list;
}

absl::Status ChecksumList::CheckLine(std::string_view name, std::string_view line) const {
  if (absl::StrContains(lines_, line)) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(folder_, "/", name, ": its checksum does not match"));
}

absl::Status ChecksumList::CheckFile(std::string_view name, const FileDescriptor& file,
                                     const std::stop_token& stop) const {
  Checksum checksum;
  RETURN_IF_ERROR(checksum.AddFile(file, stop));
  return CheckLine(name, checksum.Line(name));
}

absl::StatusOr<std::vector<FileDescriptor>> OpenNeeded(const std::string& folder,
                                                       const std::vector<std::string_view>& names) {
  std::vector<FileDescriptor> files;
  for (const std::string_view name : names) {
    const std::string path = absl::StrCat(folder, "/", name);
    if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
      return absl::DataLossError(path + " is missing");
    }
    ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
    files.push_back(std::move(file));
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
