#ifndef COMMON_BASE_PROCESS_HOME_FOLDER_H_
#define COMMON_BASE_PROCESS_HOME_FOLDER_H_

#include <string>

namespace shoal {

// $HOME, or else the home folder of this user's account. Empty if there is neither.
std::string HomeFolder();

// Replaces a leading `~` or `~USER`, and then each `$NAME` and `${NAME}`, as Python's
// os.path.expanduser and expandvars do. An unknown user or variable stays as it is written.
std::string ExpandPath(const std::string& path);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_HOME_FOLDER_H_
