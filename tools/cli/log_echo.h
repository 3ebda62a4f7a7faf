#ifndef TOOLS_CLI_LOG_ECHO_H_
#define TOOLS_CLI_LOG_ECHO_H_

#include <cstdint>
#include <string>

namespace shoal {

// Shows what is added to a log from now on, each line after a label.
class LogEcho {
 public:
  LogEcho(std::string path, std::string label);

  // The lines that have been completed since the last call, made printable. Of a line that was
  // drawn again and again, as a progress bar is, only the last state is left.
  std::string TakeLines();

 private:
  std::string path_;
  std::string label_;
  int64_t offset_ = 0;
  std::string unfinished_;
};

}  // namespace shoal

#endif  // TOOLS_CLI_LOG_ECHO_H_
