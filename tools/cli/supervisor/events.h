// The events that go into the supervisor, and the actions that come out of it.
#ifndef TOOLS_CLI_SUPERVISOR_EVENTS_H_
#define TOOLS_CLI_SUPERVISOR_EVENTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace shoal::cli {

// The supervisor numbers the processes that it starts from 0, and never reuses a number.
using ProcessId = int;

struct ProcessSpec {
  bool is_worker = false;
  int index = 0;    // Server 0 is the first server, which runs the coordinator.
  int workers = 0;  // In a worker's spec, the number of workers that share the cores and GPUs.
  int servers = 0;  // In a server's spec, the number of servers that share the cores.

  bool is_first_server() const { return !is_worker && index == 0; }
  std::string role() const { return is_worker ? "worker" : "server"; }
  // Returns the process's --name, which is also the name of its log.
  std::string name() const { return absl::StrCat(role(), "-", index); }
};

struct ProcessExit {
  int status = 1;  // The exit status, as a shell would give it.
  bool killed = false;
  // The exit in words, such as "exited with status 1". No decision rests on this text.
  std::string description;
  absl::Status start_error;  // The reason why the process never ran, or OK if it did.
};

// The fields of the coordinator's status that the supervisor goes by.
struct JobReport {
  bool ending = false;
  int64_t step = 0;
  bool anyone_joined = false;
  bool has_workers = false;
  bool last_worker_was_lost = false;  // The latest worker to go did not announce that it left.
  std::set<std::string> servers;      // The names of the servers that have one.
  int server_count = 0;               // Counts those without a name too.
  // The named servers without a shard. It is empty while shards are being placed or moved.
  std::set<std::string> spares;
  std::optional<int> wanted_shards;
  std::map<std::string, absl::Duration> worker_silences;  // The key is the worker's name.
  std::set<std::string> shard_holders;  // The workers that have a shard on their GPUs.
};

// What has been seen of the present first server.
struct CoordinatorNews {
  bool has_address = false;
  bool suspended = false;
  bool has_ended = false;           // The server has recorded the job's end, and answers no more.
  bool answered = false;            // The server has answered since the supervisor's previous step.
  std::optional<JobReport> report;  // The server's answer, unless it could not be read.
};

// What has happened since the supervisor's previous step.
struct Events {
  absl::Duration now;
  std::map<ProcessId, int> pids;  // The system's id of each process that has started.
  std::map<ProcessId, ProcessExit> exits;
  CoordinatorNews coordinator;
  // The names of the workers that were in the job at its end. Set when the first server exits.
  std::vector<std::string> final_workers;
  std::optional<int> scale_request;
  int stop_signal = 0;  // The latest stop signal so far, or 0.
  int stop_signal_count = 0;
  bool owner_has_left = false;  // The script that started this job has left it, or has died.
};

struct StartProcess {
  ProcessId id;
  ProcessSpec spec;
};
struct SendSignal {
  ProcessId id;
  int number;
};
// Kills every process that still runs, and waits until they are gone.
struct KillAll {};
// Kills the processes that a worker's script has left behind.
struct KillOrphans {
  std::string worker;
};
// Removes, unread, a request of `shoal scale` that was meant for an earlier run.
struct DropScaleRequest {};
struct LogMessage {
  std::string text;
};
using Action =
    std::variant<StartProcess, SendSignal, KillAll, KillOrphans, DropScaleRequest, LogMessage>;

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_EVENTS_H_
