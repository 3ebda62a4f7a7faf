#ifndef TOOLS_CLI_LAUNCH_OUTPUT_RELAY_H_
#define TOOLS_CLI_LAUNCH_OUTPUT_RELAY_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "common/base/mutex.h"

namespace shoal::cli {

// A pipe for a script's output, which a thread adds to a log. A script that wrote to the log itself
// would die of its next `print` on a full disk; here only the log misses that line.
class OutputRelay {
 public:
  static absl::StatusOr<std::unique_ptr<OutputRelay>> Create(std::string log_path);

  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  ~OutputRelay();

  // Any number of processes may write to this descriptor.
  int descriptor() const { return write_end_; }

  // Returns what has been written since the last call, up to a bound. The log has all of it.
  std::string Take();

 private:
  OutputRelay(std::string log_path, int read_end, int write_end);

  void Drain();

  const std::string log_path_;
  const int read_end_;
  const int write_end_;
  Mutex mutex_;  // Also held while the pipe is read, which keeps the bytes in order.
  int log_ ABSL_GUARDED_BY(mutex_) = -1;
  std::string untaken_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_OUTPUT_RELAY_H_
