#ifndef TOOLS_CLI_LAUNCH_LOG_ECHO_H_
#define TOOLS_CLI_LAUNCH_LOG_ECHO_H_

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::cli {

// Turns the output of a job's scripts into lines for the terminal, each after its worker's name.
// A bug fails in every worker and after every restart, so each traceback is shown only once.
class LogEcho {
 public:
  // Returns the lines that `bytes` complete, made printable. A line that was redrawn, as a progress
  // bar is, keeps only its last state. A traceback waits for its last line.
  std::string Add(const std::string& worker, std::string_view bytes);

  // Returns any traceback that still waits for a last line, which a dump of stacks never has.
  std::string Flush(const std::string& worker);

 private:
  struct Source {
    std::string unfinished_line;
    std::vector<std::string> traceback;
    bool after_hidden_traceback = false;
    int lines_to_remember = 0;  // How many more lines may belong to a traceback's message.
  };

  std::string AddLine(const std::string& worker, const std::string& line);
  // Remembers `text` by its hash, and returns whether it was new.
  bool Remember(std::string_view text);

  std::map<std::string, Source> sources_;
  std::set<size_t> shown_;
  bool any_traceback_shown_ = false;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_LOG_ECHO_H_
