#include "tools/cli/launch/orphans.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/folders.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(2);
constexpr absl::Duration kTimeToDie = absl::Seconds(5);

std::set<pid_t> Orphans(const std::set<pid_t>& started) {
  std::set<pid_t> orphans;
  for (const auto& thread : ListFolder("/proc/self/task").value_or(std::vector<std::string>())) {
    std::ifstream children(absl::StrCat("/proc/self/task/", thread, "/children"));
    for (pid_t child = 0; children >> child;) {
      if (!started.contains(child)) orphans.insert(child);
    }
  }
  return orphans;
}

// shoal-worker gives a script its name in the environment, which all its descendants inherit.
bool DescendsFrom(pid_t process, const std::string& worker) {
  const std::string mark = "SHOAL_NAME=" + worker;
  std::ifstream environment(absl::StrCat("/proc/", process, "/environ"));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry == mark) return true;
  }
  return false;
}

}  // namespace

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void ReapOrphans(const std::set<pid_t>& started) {
  for (const pid_t orphan : Orphans(started)) waitpid(orphan, nullptr, WNOHANG);
}

void KillOrphansOf(const std::string& worker, const std::set<pid_t>& started) {
  // The children of a killed orphan become orphans in turn.
  std::set<pid_t> dying;
  for (absl::Duration waited; waited < kTimeToDie; waited += kPause) {
    std::erase_if(dying, [](pid_t orphan) { return waitpid(orphan, nullptr, WNOHANG) != 0; });
    for (const pid_t orphan : Orphans(started)) {
      if (getsid(orphan) != getsid(0) || !DescendsFrom(orphan, worker)) continue;
      kill(orphan, SIGKILL);
      dying.insert(orphan);
    }
    if (dying.empty()) return;
    absl::SleepFor(kPause);
  }
}

}  // namespace shoal::cli
