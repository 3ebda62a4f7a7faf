#include "ps/run/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/process/address.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal::ps {
namespace {

constexpr std::string_view kHolderPrefix = ".holder-";
constexpr absl::Duration kRenewalInterval = absl::Milliseconds(250);
// A process that was killed a moment ago lasts until the kernel has freed its memory.
constexpr absl::Duration kTimeToDie = absl::Seconds(1);

// The states are ordered by how far they keep a newcomer out.
enum class HolderState { kDead, kUnknown, kAlive };

absl::Duration SteadyTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// Processes that agree on this mean the same process by a process id.
std::string ProcessTableId() {
  std::error_code ignored;
  const std::string text =
      absl::StrCat(HostName(), ReadFile("/proc/sys/kernel/random/boot_id", 100).value_or(""),
                   std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string());
  return absl::StrCat(absl::Hex(XXH3_64bits(text.data(), text.size())));
}

struct ProcessFacts {
  std::string start_time = "unknown";  // Tells the process from a later one with its id.
  bool is_zombie = false;
};

ProcessFacts FactsOf(pid_t pid) {
  constexpr size_t kStartTimeField = 19;
  const std::string text = ReadFile(absl::StrCat("/proc/", pid, "/stat"), 4096).value_or("");
  const std::vector<std::string> fields =
      absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  if (fields.size() <= kStartTimeField) return {};
  return {fields[kStartTimeField], fields[0] == "Z"};
}

// The folder's inode is part of the name, because a copy of the folder has the holder's file too.
std::string HolderName(pid_t pid, const ProcessFacts& facts, ino_t folder) {
  return absl::StrCat(kHolderPrefix, ProcessTableId(), "-", pid, "-", facts.start_time, "-",
                      folder);
}

HolderState JudgeByProcess(const std::string& name, ino_t folder) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '-');
  pid_t pid = 0;
  if (parts.size() < 3 || parts[1] != ProcessTableId() || !absl::SimpleAtoi(parts[2], &pid) ||
      pid <= 0) {
    return HolderState::kUnknown;
  }
  if (kill(pid, 0) != 0 && errno == ESRCH) return HolderState::kDead;
  const ProcessFacts facts = FactsOf(pid);
  if (name != HolderName(pid, facts, folder)) return HolderState::kUnknown;
  return facts.is_zombie ? HolderState::kDead : HolderState::kAlive;
}

// Watches the holders' files in one folder, and removes those of the dead.
class HolderWatch {
 public:
  HolderWatch(std::string path, ino_t folder, absl::Duration silence)
      : path_(std::move(path)), folder_(folder), silence_(silence) {}

  absl::StatusOr<std::vector<std::string>> Holders() const {
    ASSIGN_OR_RETURN(std::vector<std::string> names, ListFolder(path_));
    std::erase_if(names, [](const std::string& name) { return !name.starts_with(kHolderPrefix); });
    return names;
  }

  // The result is kDead if no holder is left.
  absl::StatusOr<HolderState> Poll() {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, Holders());
    HolderState strongest = HolderState::kDead;
    for (const std::string& name : names) {
      const std::string file = absl::StrCat(path_, "/", name);
      HolderState state = JudgeByProcess(name, folder_);
      if (state == HolderState::kUnknown) state = JudgeByRenewals(file);
      if (state == HolderState::kDead && unlink(file.c_str()) != 0 && errno != ENOENT) {
        return SystemFailure(file, "remove", errno);
      }
      strongest = std::max(strongest, state);
    }
    return strongest;
  }

 private:
  struct Observation {
    absl::Time renewed;   // The file system's clock gives this, so it is only compared with itself.
    absl::Duration seen;  // The SteadyTime of the observation.
  };

  HolderState JudgeByRenewals(const std::string& path) {
    // Opening the file makes a network file system fetch its attributes again.
    const absl::StatusOr<FileDescriptor> file = FileDescriptor::Open(path, O_RDONLY);
    struct stat info;
    if ((file.ok() ? fstat(file->number(), &info) : stat(path.c_str(), &info)) != 0) {
      return HolderState::kUnknown;
    }
    const Observation now = {absl::TimeFromTimespec(info.st_mtim), SteadyTime()};
    const Observation& first = first_observations_.try_emplace(path, now).first->second;
    if (now.renewed != first.renewed) return HolderState::kAlive;
    return now.seen - first.seen > silence_ ? HolderState::kDead : HolderState::kUnknown;
  }

  std::string path_;
  ino_t folder_;
  absl::Duration silence_;
  std::map<std::string, Observation> first_observations_;
};

// Each contender makes its file before it looks for others, so at most one finds itself alone.
absl::StatusOr<bool> Contend(const std::string& file, const HolderWatch& watch) {
  RETURN_IF_ERROR(FileDescriptor::Open(file, O_WRONLY | O_CREAT).status());
  const absl::StatusOr<std::vector<std::string>> holders = watch.Holders();
  if (holders.ok() && holders->size() == 1) return true;
  unlink(file.c_str());
  RETURN_IF_ERROR(holders.status());
  return false;
}

bool MeansGone(int error) { return error == ENOENT || error == ESTALE || error == ENOTDIR; }

}  // namespace

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(const std::string& path,
                                                             absl::Duration silence) {
  ASSIGN_OR_RETURN(FileDescriptor folder, FileDescriptor::Open(path, O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(FileDescriptor kernel_lock,
                   FileDescriptor::Open(path + "/.lock", O_RDWR | O_CREAT));
  struct stat info;
  if (fstat(folder.number(), &info) != 0) return SystemFailure(path, "read", errno);
  std::string name = HolderName(getpid(), FactsOf(getpid()), info.st_ino);
  HolderWatch watch(path, info.st_ino, silence);
  const absl::Duration began = SteadyTime();
  for (bool told = false; StopSignal() == 0;) {
    // Where flock works it also protects a holder that is frozen, so its refusal counts.
    HolderState state = HolderState::kAlive;
    if (flock(kernel_lock.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
      ASSIGN_OR_RETURN(state, watch.Poll());
    }
    if (state == HolderState::kDead) {
      ASSIGN_OR_RETURN(const bool won, Contend(absl::StrCat(path, "/", name), watch));
      if (won) {
        return std::unique_ptr<FolderLock>(
            new FolderLock(path, std::move(folder), std::move(kernel_lock), std::move(name)));
      }
    }
    if (SteadyTime() - began > kTimeToDie + (state == HolderState::kAlive ? 0 : 2) * silence) {
      return absl::AlreadyExistsError(path + " is in use by a running job");
    }
    if (state == HolderState::kUnknown && !std::exchange(told, true)) {
      Log(absl::StrCat("waiting for up to ", absl::FormatDuration(silence),
                       " to see whether the job that last held ", path, " still runs"));
    }
    // The pause is random so that two contenders do not meet again.
    absl::SleepFor(absl::Milliseconds(20 + std::random_device()() % 40));
  }
  return absl::CancelledError("stopped before any new step");
}

FolderLock::FolderLock(std::string path, FileDescriptor folder, FileDescriptor kernel_lock,
                       std::string name)
    : path_(std::move(path)),
      folder_(std::move(folder)),
      kernel_lock_(std::move(kernel_lock)),
      name_(std::move(name)),
      renewer_([this] {
        while (!released_.WaitForNotificationWithTimeout(kRenewalInterval)) Renew();
      }) {}

FolderLock::~FolderLock() {
  released_.Notify();
  renewer_.join();
  unlinkat(folder_.number(), name_.c_str(), 0);
}

void FolderLock::Renew() const {
  if (utimensat(folder_.number(), name_.c_str(), nullptr, 0) != 0 && MeansGone(errno)) lost_ = true;
}

bool FolderLock::IsHeld() const {
  if (faccessat(folder_.number(), name_.c_str(), F_OK, 0) != 0 && MeansGone(errno)) lost_ = true;
  return !lost_;
}

bool FolderLock::IsInPlace() const {
  struct stat held;
  struct stat named;
  if (fstat(folder_.number(), &held) != 0 || stat(path_.c_str(), &named) != 0) {
    return !MeansGone(errno);
  }
  return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

absl::StatusOr<std::string> FolderLock::Locate() const {
  Renew();
  if (!lost_ && IsInPlace()) return path_;
  std::error_code error;
  std::string moved =
      std::filesystem::read_symlink(absl::StrCat("/proc/self/fd/", folder_.number()), error);
  if (!error && IsHeld() && PathExists(absl::StrCat(moved, "/", name_))) return moved;
  return absl::AbortedError(path_ +
                            " was deleted, or taken over by another job, while this job ran; it "
                            "writes nothing more there");
}

}  // namespace shoal::ps
