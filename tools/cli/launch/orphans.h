#ifndef TOOLS_CLI_LAUNCH_ORPHANS_H_
#define TOOLS_CLI_LAUNCH_ORPHANS_H_

#include <sys/types.h>

#include <set>
#include <string>

namespace shoal::cli {

// From now on, a process that a script has started becomes our child when its parent ends. Such a
// child is an orphan. The other two functions tell orphans by their not being in `started`.
void AdoptOrphans();

// Lets the kernel forget the orphans that have ended.
void ReapOrphans(const std::set<pid_t>& started);

// Kills what the worker of that name has left, such as its data loaders, or the Python behind a
// shell script. A process that has a session of its own is meant to stay, and does.
void KillOrphansOf(const std::string& worker, const std::set<pid_t>& started);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_ORPHANS_H_
