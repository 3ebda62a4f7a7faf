#include "common/base/process/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/system_failure.h"
#include "common/base/text.h"

namespace shoal {
namespace {

// A killed process ends only once it has left the kernel, which a hung driver can prevent for good.
constexpr absl::Duration kTimeToDie = absl::Seconds(30);
constexpr int64_t kLogEndBytes = 1 << 20;

std::string EndOfLog(const std::string& path) {
  std::ifstream log(path, std::ios::binary | std::ios::ate);
  const int64_t size = std::clamp<int64_t>(log.tellg(), 0, kLogEndBytes);
  std::string end(size, '\0');
  log.seekg(-size, std::ios::end).read(end.data(), size);
  return end;
}

std::vector<char*> ArgumentVector(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  return words;
}

}  // namespace

std::string ProgramPath(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / name;
}

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  const auto runs = [](const std::string& path) {
    return access(path.c_str(), X_OK) == 0 && !IsDirectory(path);
  };
  if (absl::StrContains(name, '/')) {
    if (runs(name)) return name;
  } else {
    for (const std::string_view folder : absl::StrSplit(EnvironmentVariable("PATH"), ':')) {
      if (std::string path = std::filesystem::path(folder) / name; runs(path)) return path;
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(name), PathExists(name) ? " is not an executable program; name its interpreter first"
                                     : " is no program on the PATH"));
}

absl::Status Execute(const std::vector<std::string>& command) {
  execv(command[0].c_str(), ArgumentVector(command).data());
  return SystemFailure(command[0], "run", errno);
}

absl::StatusOr<Child> Child::Start(const std::vector<std::string>& command,
                                   const std::string& log_path, const ChildOptions& options) {
  if (access(command[0].c_str(), X_OK) != 0) return SystemFailure(command[0], "run", errno);
  int log = -1;
  if (!log_path.empty() && options.output < 0) {
    log = open(log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0 && !options.log_is_optional) return SystemFailure(log_path, "write", errno);
  }
  const absl::Cleanup closer = [log] { close(log); };
  const std::vector<char*> words = ArgumentVector(command);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return SystemFailure(command[0], "start", errno);
  if (pid > 0) return Child(pid, log_path);

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);  // The parent died before prctl took effect.
  if (options.own_session) setsid();
  if (options.inherited >= 0) fcntl(options.inherited, F_SETFD, 0);
  if (const int output = log >= 0 ? log : options.output; output >= 0) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
  }
  execv(words[0], words.data());
  _exit(1);
}

Child::Child(Child&& other) noexcept : pid_(0) { *this = std::move(other); }

Child& Child::operator=(Child&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(log_path_, other.log_path_);
  std::swap(wait_status_, other.wait_status_);
  return *this;
}

Child::~Child() {
  if (!Running()) return;
  Signal(SIGKILL);
  constexpr absl::Duration kPause = absl::Milliseconds(1);
  for (absl::Duration waited; waited < kTimeToDie; waited += kPause) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
    absl::SleepFor(kPause);
  }
  Log(absl::StrCat("process ", pid_, " was killed, but is still held in the kernel"));
}

bool Child::Running() {
  if (pid_ == 0 || wait_status_) return false;
  if (int status; waitpid(pid_, &status, WNOHANG) == pid_) wait_status_ = status;
  return !wait_status_;
}

bool Child::Suspended() {
  siginfo_t state = {};
  return Running() && waitid(P_PID, pid_, &state, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         state.si_pid == pid_;
}

void Child::Signal(int number) {
  if (Running()) kill(pid_, number);
}

bool Child::killed() const { return WIFSIGNALED(*wait_status_); }

int Child::exit_status() const {
  return killed() ? 128 + WTERMSIG(*wait_status_) : WEXITSTATUS(*wait_status_);
}

std::string Child::Ending() const {
  if (killed()) {
    const int number = WTERMSIG(*wait_status_);
    return absl::StrCat("was ended by signal ", number, " (", strsignal(number), ")");
  }
  if (const std::string log = EndOfLog(log_path_); !log.empty()) {
    std::string_view line = absl::StripTrailingAsciiWhitespace(log);
    // srun adds lines of its own.
    for (size_t last; (last = line.rfind('\n')) != std::string_view::npos &&
                      line.substr(last + 1).starts_with("srun: ");) {
      line = line.substr(0, last);
    }
    line = line.substr(line.rfind('\n') + 1);
    if (line.starts_with(kErrorPrefix)) {
      return absl::StrCat("failed: ", line.substr(kErrorPrefix.size()));
    }
  }
  return absl::StrCat("exited with status ", exit_status(), log_path_.empty() ? "" : "; see ",
                      log_path_);
}

}  // namespace shoal
