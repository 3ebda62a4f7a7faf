#ifndef TOOLS_CLI_LAUNCH_JOB_OWNER_H_
#define TOOLS_CLI_LAUNCH_JOB_OWNER_H_

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"
#include "common/config/config.h"
#include "tools/cli/launch/script_job.h"

namespace shoal::cli {

// A job's owner is a script that had no job to join, and has started this process to run one. The
// two talk over a socket, in lines: the owner sends a ScriptJob, and is told the job's plan and
// then that it runs. The owner leaves by shutting the socket down, or by dying.
class JobOwner {
 public:
  // `process` is this one's parent. The socket stays open for as long as this process lives.
  JobOwner(pid_t process, int socket) : process_(process), socket_(socket) {}

  // Takes the socket from standard input, which the job's other processes must not inherit.
  static absl::StatusOr<JobOwner> AtStandardInput(pid_t process);

  absl::StatusOr<ScriptJob> ReadJob();
  // `config` has at least one worker.
  void AnnouncePlan(const Config& config);
  // Lets the owner join. Only the first call has an effect.
  void AnnounceRunning();

  // Never waits. Once it has returned true, AwaitAbandonedJob waits for this process to end.
  bool HasLeft();

 private:
  void Send(const std::string& line);

  pid_t process_;
  int socket_;
  std::string output_dir_;
  bool announced_running_ = false;
  bool has_left_ = false;
  std::optional<FileDescriptor> ending_lock_;
};

// The job of an owner that was killed keeps its folder until its checkpoint is written. This waits
// for such a job in the output_dir of `config`, so that the same command can be run again at once.
absl::Status AwaitAbandonedJob(const Config& config);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_JOB_OWNER_H_
