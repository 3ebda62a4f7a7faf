#include "worker/io/hub/hub_cache.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"

namespace shoal::hub {
namespace {

// huggingface_hub asks only whether a marker exists, so its content can confirm it.
constexpr std::string_view kConfirmedMarker = "EntryNotFound\n";

void WriteIfPossible(const std::filesystem::path& path, std::string_view content) {
  if (CreateDirectories(path.parent_path()).ok()) WriteFileAtomically(path, content).IgnoreError();
}

}  // namespace

bool IsHexDigest(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool StaysInFolder(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return std::ranges::none_of(path, absl::ascii_iscntrl);
}

HubCache::HubCache(const std::string& cache_folder, std::string_view model) {
  const std::string name = "models--" + absl::StrReplaceAll(model, {{"/", "--"}});
  folder_ = absl::StrCat(cache_folder, "/", name);
  lock_folder_ = absl::StrCat(cache_folder, "/.locks/", name);
}

std::string HubCache::BlobPath(std::string_view hash) const {
  return absl::StrCat(folder_, "/blobs/", hash);
}

std::string HubCache::LockPath(std::string_view hash) const {
  return absl::StrCat(lock_folder_, "/", hash, ".lock");
}

std::string HubCache::SnapshotPath(std::string_view commit, std::string_view file) const {
  return absl::StrCat(folder_, "/snapshots/", commit, "/", file);
}

absl::Status HubCache::Link(std::string_view commit, std::string_view file,
                            std::string_view hash) const {
  const std::filesystem::path link = SnapshotPath(commit, file);
  RETURN_IF_ERROR(CreateDirectories(link.parent_path()));
  std::error_code ignored;
  if (std::filesystem::is_symlink(link, ignored) && !PathExists(link)) {
    std::filesystem::remove(link, ignored);
  }
  const std::filesystem::path blob = BlobPath(hash);
  std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, ignored);
  // Another process may have been first; failing that, the file system has no links.
  if (PathExists(link)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const MappedFile content, MappedFile::Open(blob));
  return WriteFileAtomically(link, content.bytes());
}

std::string HubCache::ReadRef(std::string_view revision) const {
  std::string commit = ReadFile(absl::StrCat(folder_, "/refs/", revision), 100).value_or("");
  absl::StripAsciiWhitespace(&commit);
  return IsHexDigest(commit, 40) ? commit : "";
}

HubCache::Marker HubCache::AbsenceMarker(std::string_view commit, std::string_view file) const {
  const absl::StatusOr<std::string> content = ReadFile(MarkerPath(commit, file), 100);
  if (!content.ok()) return Marker::kNone;
  return *content == kConfirmedMarker ? Marker::kConfirmed : Marker::kUnconfirmed;
}

void HubCache::WriteRef(std::string_view revision, std::string_view commit) const {
  if (revision == commit || ReadRef(revision) == commit) return;
  WriteIfPossible(absl::StrCat(folder_, "/refs/", revision), commit);
}

void HubCache::MarkAbsent(std::string_view commit, std::string_view file) const {
  WriteIfPossible(MarkerPath(commit, file), kConfirmedMarker);
}

void HubCache::UnmarkAbsent(std::string_view commit, std::string_view file) const {
  std::error_code ignored;
  std::filesystem::remove(MarkerPath(commit, file), ignored);
}

std::string HubCache::MarkerPath(std::string_view commit, std::string_view file) const {
  return absl::StrCat(folder_, "/.no_exist/", commit, "/", file);
}

}  // namespace shoal::hub
