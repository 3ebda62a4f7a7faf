#include "worker/tasks/pretraining/build_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal::pretraining {
namespace {

// The lock file is never removed: two processes could then each hold a file of that name.
std::string LockPath(const std::string& target) { return target + ".lock"; }

bool TryLock(const FileDescriptor& file) { return flock(file.number(), LOCK_EX | LOCK_NB) == 0; }

int64_t LastReport(const FileDescriptor& file) {
  int64_t progress = 0;
  return file.ReadAt(0, {reinterpret_cast<char*>(&progress), sizeof(progress)}).ok() ? progress : 0;
}

}  // namespace

absl::StatusOr<BuildLock> BuildLock::Acquire(const std::string& target, absl::Duration patience,
                                             absl::FunctionRef<absl::Status(int64_t)> waiting) {
  ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(LockPath(target), O_RDWR | O_CREAT));
  absl::Time last_change = absl::Now();
  int64_t progress = 0;
  while (!TryLock(file)) {
    if (errno != EWOULDBLOCK && errno != EINTR) break;
    const absl::Time now = absl::Now();
    if (const int64_t report = LastReport(file); report != progress) {
      progress = report;
      last_change = now;
    }
    RETURN_IF_ERROR(waiting(progress));
    if (now - last_change > patience) {
      return absl::DeadlineExceededError(absl::StrCat(
          "another process holds ", Printable(LockPath(target)), " and has made no progress for ",
          absl::FormatDuration(patience), "; end it and start again"));
    }
    absl::SleepFor(absl::Milliseconds(50));
  }
  return BuildLock(std::move(file));
}

void BuildLock::Report(int64_t progress) const {
  // On a full disk the build itself fails, with the better message.
  file_.WriteAt(0, {reinterpret_cast<const char*>(&progress), sizeof(progress)}).IgnoreError();
}

}  // namespace shoal::pretraining
