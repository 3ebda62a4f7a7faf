#include "worker/io/spill/spill_space.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/process/process.h"
#include "common/base/shown_size.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"
#include "common/base/text.h"

namespace shoal {
namespace {

constexpr std::string_view kWayOut = "; set TMPDIR to a folder on a disk that has room";

SpillSpace::Options OptionsOfProcess() {
  // Whoever sets TMPDIR may want private text in no other place.
  const std::string given = EnvironmentVariable("TMPDIR");
  using Folders = std::vector<std::string>;
  return {.folders = given.empty() ? Folders{"/var/tmp", "/tmp"} : Folders{given},
          .memory_limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2};
}

absl::StatusOr<FileDescriptor> CreateUnnamed(const std::string& folder) {
  constexpr unsigned kPrivate = 0600;
  absl::StatusOr<FileDescriptor> file =
      FileDescriptor::Open(folder, O_RDWR | O_TMPFILE, folder, kPrivate);
  if (file.ok()) return file;
  // Network file systems lack O_TMPFILE.
  const std::string path = absl::StrCat(folder, "/.shoal-", absl::Hex(std::random_device()()));
  file = FileDescriptor::Open(path, O_RDWR | O_CREAT | O_EXCL, folder, kPrivate);
  if (file.ok()) unlink(path.c_str());
  return file;
}

}  // namespace

SpillSpace& SpillSpace::OfProcess() {
  static auto* const space = new SpillSpace(OptionsOfProcess());
  return *space;
}

absl::Status SpillSpace::Check() const {
  if (refused_bytes_.load(std::memory_order_relaxed) <= options_.memory_limit) {
    return absl::OkStatus();
  }
  const MutexLock lock(mutex_);
  return absl::ResourceExhaustedError(absl::StrCat(
      "the data needs more than ", ShownSize(static_cast<double>(options_.memory_limit)),
      " of memory, as no temporary folder takes it (", refusal_, ")", kWayOut));
}

absl::StatusOr<SpillSpace::File> SpillSpace::CreateFile(int64_t bytes) const {
  const auto create_in = [&](const std::string& folder) -> absl::StatusOr<File> {
    ASSIGN_OR_RETURN(FileDescriptor descriptor, CreateUnnamed(folder));
    File file = {std::move(descriptor), folder};
    RETURN_IF_ERROR(Extend(file, 0, bytes));
    return file;
  };
  std::vector<std::string> causes;
  for (const std::string& folder : options_.folders) {
    absl::StatusOr<File> file = create_in(folder);
    if (file.ok()) return file;
    causes.emplace_back(file.status().message());
  }
  return absl::ResourceExhaustedError(absl::StrJoin(causes, "; "));
}

absl::Status SpillSpace::Extend(const File& file, int64_t from, int64_t to) const {
  const auto& [descriptor, folder] = file;
  struct statfs disk = {};
  if (fstatfs(descriptor.number(), &disk) != 0) return SystemFailure(folder, "write", errno);
  if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
    return absl::ResourceExhaustedError(folder + " is itself in memory");
  }
  const double free = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_bsize);
  if (free < static_cast<double>(to - from) + static_cast<double>(options_.disk_reserve)) {
    return absl::ResourceExhaustedError(
        absl::StrCat(folder, " has only ", ShownSize(free), " free"));
  }
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor.number(), from, to - from);
  return error == 0 ? absl::OkStatus() : SystemFailure(folder, "write", error);
}

void SpillSpace::NoteRefusal(const absl::Status& cause) {
  const MutexLock lock(mutex_);
  if (!std::exchange(refusal_, Printable(cause.message())).empty()) return;
  Log(absl::StrCat("The data stays in memory, as no temporary folder takes it (", refusal_, ")",
                   kWayOut));
}

}  // namespace shoal
