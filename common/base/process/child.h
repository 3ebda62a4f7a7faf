#ifndef COMMON_BASE_PROCESS_CHILD_H_
#define COMMON_BASE_PROCESS_CHILD_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

// The path of another Shoal program, which stands beside this one.
std::string ProgramPath(const std::string& name);

// The path of the program that a shell would run for `name`. InvalidArgument if there is none.
absl::StatusOr<std::string> FindProgram(const std::string& name);

// Replaces this process with `command`; returns only if that fails.
absl::Status Execute(const std::vector<std::string>& command);

struct ChildOptions {
  // If the log cannot be opened, the output goes where ours does, and the start does not fail.
  bool log_is_optional = false;
  // Signals to our process group and from our terminal do not reach the child.
  bool own_session = false;
  int output = -1;     // A descriptor that takes the output, and whose reader writes the log.
  int inherited = -1;  // A descriptor that the child keeps, under the same number.
};

// A process that cannot outlive this one: it is killed when the object is destroyed, and by the
// kernel when the thread that started it ends in any other way.
class Child {
 public:
  // The child's output is added to `log_path`, or goes where ours does if that is empty.
  static absl::StatusOr<Child> Start(const std::vector<std::string>& command,
                                     const std::string& log_path, const ChildOptions& options = {});

  Child(Child&& other) noexcept;
  Child& operator=(Child&& other) noexcept;
  ~Child();

  pid_t pid() const { return pid_; }

  // Returns at once, and reaps the process if it has ended.
  bool Running();
  // Whether a signal such as SIGSTOP has suspended the process.
  bool Suspended();
  // Does nothing to a process that has ended.
  void Signal(int number);

  // killed, exit_status and Ending need a process that has ended.
  bool killed() const;
  int exit_status() const;  // 128 plus the signal if killed, as in a shell.
  // Describes the end for people, by the signal or by the error at the end of the log.
  std::string Ending() const;

 private:
  Child(pid_t pid, std::string log_path) : pid_(pid), log_path_(std::move(log_path)) {}

  pid_t pid_;  // 0 once moved from.
  std::string log_path_;
  std::optional<int> wait_status_;
};

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_CHILD_H_
