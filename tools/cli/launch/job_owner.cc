#include "tools/cli/launch/job_owner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

constexpr int kMillisecondsToRead = 60'000;
// This is added to the supervisor's own deadlines, after which it still has processes to kill.
constexpr double kSecondsToCleanUp = 60;

// A supervisor whose owner has left holds a lock on this folder. The first server has the lock on
// the run's folder itself.
absl::StatusOr<FileDescriptor> OpenLockedFolder(const std::string& output_dir) {
  return FileDescriptor::Open(output_dir + "/logs", O_RDONLY | O_DIRECTORY);
}

// The longest time that a supervisor takes to start its job, or to stop it.
double LongestWaitSeconds(const ClusterConfig& cluster) {
  return cluster.reconnect_timeout_s + cluster.wait_timeout_s + kSecondsToCleanUp;
}

}  // namespace

absl::StatusOr<JobOwner> JobOwner::AtStandardInput(pid_t process) {
  const int socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (socket < 0) return absl::ErrnoToStatus(errno, "--owner: cannot take standard input");
  ASSIGN_OR_RETURN(const FileDescriptor nothing, FileDescriptor::Open("/dev/null", O_RDONLY));
  dup2(nothing.number(), STDIN_FILENO);
  return JobOwner(process, socket);
}

absl::StatusOr<ScriptJob> JobOwner::ReadJob() {
  std::string line;
  std::array<char, 4096> buffer;
  while (!line.ends_with('\n') && line.size() < kMaxScriptJobBytes) {
    pollfd readable = {socket_, POLLIN, 0};
    const ssize_t size = poll(&readable, 1, kMillisecondsToRead) > 0
                             ? recv(socket_, buffer.data(), buffer.size(), 0)
                             : -1;
    if (size <= 0) return absl::InvalidArgumentError("--owner: no script has sent its settings");
    line.append(buffer.data(), size);
  }
  return ScriptJob::Parse(line);
}

void JobOwner::AnnouncePlan(const Config& config) {
  output_dir_ = config.output_dir;
  const int64_t workers = config.cluster.workers;
  // A path need not be UTF-8, so it goes in hexadecimal.
  Send(nlohmann::json{{"output_dir", absl::BytesToHexString(output_dir_)},
                      {"workers", workers},
                      {"threads", std::max<int64_t>(AvailableCores() / workers, 1)},
                      {"timeout", LongestWaitSeconds(config.cluster)}}
           .dump());
}

void JobOwner::AnnounceRunning() {
  if (!std::exchange(announced_running_, true)) Send("{}");
}

bool JobOwner::HasLeft() {
  if (has_left_) return true;
  // The owner's forked children may keep the socket open after its death.
  char byte = 0;
  has_left_ = getppid() != process_ || recv(socket_, &byte, 1, MSG_DONTWAIT) == 0;
  if (!has_left_) return false;
  if (absl::StatusOr<FileDescriptor> folder = OpenLockedFolder(output_dir_); folder.ok()) {
    // Without the lock, a new job is refused the folder instead of waiting for it.
    flock(folder->number(), LOCK_EX | LOCK_NB);
    ending_lock_ = *std::move(folder);
  }
  return true;
}

// An owner that cannot be written to has left, which HasLeft finds.
void JobOwner::Send(const std::string& line) {
  const std::string bytes = line + "\n";
  send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

absl::Status AwaitAbandonedJob(const Config& config) {
  const absl::StatusOr<FileDescriptor> folder = OpenLockedFolder(config.output_dir);
  if (!folder.ok()) return absl::OkStatus();
  const std::string awaited =
      absl::StrCat("the earlier job in ", config.output_dir, " to write its checkpoint and end");
  const double timeout_s = config.cluster.reconnect_timeout_s;
  constexpr absl::Duration kPause = absl::Milliseconds(20);
  for (absl::Duration waited; waited < absl::Seconds(timeout_s); waited += kPause) {
    if (flock(folder->number(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
      return absl::OkStatus();
    }
    if (StopSignal() != 0) return absl::CancelledError("stopped before any new step");
    if (waited == absl::ZeroDuration()) Log("waiting for " + awaited);
    absl::SleepFor(kPause);
  }
  return absl::DeadlineExceededError(
      absl::StrCat("waited ", timeout_s, " s for ", awaited, " (cluster.reconnect_timeout_s)"));
}

}  // namespace shoal::cli
