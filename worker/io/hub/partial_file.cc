#include "worker/io/hub/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"

namespace shoal::hub {
namespace {

// huggingface_hub also ends its partial files so, and prunes files that do.
constexpr std::string_view kSuffix = ".incomplete";
constexpr std::string_view kOwnMark = ".shoal-";
constexpr int64_t kCopyBlockBytes = 1 << 20;

absl::Status AsFailedPrecondition(const absl::Status& status) {
  return status.ok() ? status : absl::FailedPreconditionError(status.message());
}

bool IsOlderThan(const std::string& path, absl::Duration age) {
  struct stat info;
  return stat(path.c_str(), &info) == 0 && absl::Now() - absl::FromTimeT(info.st_mtime) > age;
}

}  // namespace

std::map<std::string, int64_t> PartialFilesOf(const std::string& target) {
  const std::filesystem::path whole = target;
  const std::string shared_name = absl::StrCat(whole.filename().native(), kSuffix);
  const std::string own_prefix = absl::StrCat(whole.filename().native(), kOwnMark);
  std::map<std::string, int64_t> sizes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(whole.parent_path(), error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name != shared_name && !name.starts_with(own_prefix)) continue;
    if (struct stat info; stat(entry->path().c_str(), &info) == 0) {
      sizes[entry->path()] = info.st_size;
    }
  }
  return sizes;
}

absl::StatusOr<std::unique_ptr<PartialFile>> PartialFile::Create(const std::string& target,
                                                                 absl::Duration abandoned_after) {
  std::map<std::string, int64_t> earlier = PartialFilesOf(target);
  std::string path = absl::StrCat(target, kOwnMark, absl::Hex(std::random_device()()), kSuffix);
  absl::StatusOr<FileDescriptor> file = FileDescriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL);
  RETURN_IF_ERROR(AsFailedPrecondition(file.status()));
  std::unique_ptr<PartialFile> partial(new PartialFile(target, std::move(path), *std::move(file)));
  const auto longest =
      std::ranges::max_element(earlier, {}, [](const auto& entry) { return entry.second; });
  if (longest != earlier.end()) partial->CopyFrom(longest->first, longest->second);
  for (const auto& [other, size] : earlier) {
    if (IsOlderThan(other, abandoned_after)) unlink(other.c_str());
  }
  partial->earlier_files_ = std::move(earlier);
  return partial;
}

PartialFile::PartialFile(std::string target, std::string path, FileDescriptor file)
    : target_(std::move(target)), path_(std::move(path)), file_(std::move(file)) {}

PartialFile::~PartialFile() {
  if (size_ == 0 || PathExists(target_)) unlink(path_.c_str());
  for (const auto& [other, size] : PartialFilesOf(target_)) {
    const auto before = earlier_files_.find(other);
    if (before != earlier_files_.end() && before->second == size) unlink(other.c_str());
  }
}

void PartialFile::CopyFrom(const std::string& path, int64_t bytes) {
  const absl::StatusOr<FileDescriptor> source = FileDescriptor::Open(path, O_RDONLY);
  for (std::string block; source.ok() && size_ < bytes;) {
    block.resize(std::min(bytes - size_, kCopyBlockBytes));
    if (!source->ReadAt(size_, absl::MakeSpan(block)).ok() || !Append(block).ok()) return;
  }
}

absl::Status PartialFile::Append(std::string_view bytes) {
  RETURN_IF_ERROR(AsFailedPrecondition(file_.WriteAt(size_, bytes)));
  size_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::Status PartialFile::Clear() {
  size_ = 0;
  return AsFailedPrecondition(file_.Truncate(0));
}

absl::Status PartialFile::Publish() {
  RETURN_IF_ERROR(AsFailedPrecondition(file_.Sync()));
  // A link replaces nothing. On NFS, replacing the target would pull it from under its readers.
  if (link(path_.c_str(), target_.c_str()) == 0 || PathExists(target_)) return absl::OkStatus();
  return AsFailedPrecondition(Rename(path_, target_));
}

}  // namespace shoal::hub
