#ifndef PS_COORDINATOR_CONTEXT_H_
#define PS_COORDINATOR_CONTEXT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/protocol/transfer.h"
#include "ps/coordinator/archive.h"
#include "ps/coordinator/data_check.h"
#include "ps/coordinator/job.h"
#include "ps/coordinator/lease_table.h"
#include "ps/coordinator/placement.h"
#include "ps/coordinator/recorder.h"
#include "ps/coordinator/roster.h"

namespace shoal::ps {

struct CoordinatorOptions {
  std::string version;  // Members must have this version of Shoal.
  PeerId first_server;  // The server in the coordinator's process.
  // The terms as last saved. `terms.job` is new unless `takes_over` is set.
  Terms terms;
  bool takes_over = false;  // The members of an earlier coordinator are to be taken back.
  std::optional<Manifest> earlier_manifest;  // The manifest of the run that this one resumes.
  std::vector<std::string> allowed_changes;  // The config keys that may differ from that run's.
  // The run's folder says that the job is done. Members that saw that have left already.
  bool was_finished = false;
  Access access;
  std::string advertised_host;  // The host by which others reach the coordinator.
  // How and where the resumed run has finished, if it has and is unchanged.
  std::optional<Ending> earlier_ending;
  bool shares_memory = false;  // See BeginsInSharedMemory.
};

// How long a new coordinator waits for the old one's servers before it gives up their copies.
inline constexpr absl::Duration kSurvivorGrace = absl::Seconds(3);

// How the parts of a coordinator act on the cluster.
class Messenger {
 public:
  virtual ~Messenger() = default;
  virtual void Send(PeerId to, Body body) = 0;
  // Sends a member what it should be doing now.
  virtual void SendOrder(PeerId member) = 0;
  // Puts `term` on all later messages, and sends every member its order.
  virtual void EnterTerm(uint64_t term) = 0;
  // Lets a server go that has asked to leave, or that the Resizer has released.
  virtual void Dismiss(PeerId server) = 0;
  // Shows a line to the job's owner.
  virtual void Log(std::string line) = 0;
};

// Paces the repeats of a file operation that has failed for lack of space or of descriptors. The
// job still has its state in memory, so it loses nothing by waiting.
struct DiskWait {
  bool MayTry(absl::Duration now) const { return now >= next_try; }

  std::optional<absl::Duration> since;  // Unset while nothing waits.
  absl::Duration next_try;
  absl::Duration next_report;
};

// Why training waits for a last checkpoint, in rising order of urgency.
enum class WindUp { kNone, kServerLeaves, kJobEnds };

// The state that the parts of a coordinator share. It outlives them.
struct Context {
  const Config& config() const { return job ? job->config : given_config; }
  int64_t step() const { return last_commit.position.step; }
  WindUp wind_up() const;
  bool winding_up() const { return wind_up() != WindUp::kNone; }

  // Ends the job with `outcome`, after a checkpoint if one can be had. Only the first call counts.
  void Conclude(absl::Status outcome);
  // Returns whether `status` is OK. If it is not, either the caller is to try again when
  // `disk_wait` allows, or the job has been concluded with it.
  bool Check(const absl::Status& status);
  // Takes the outcome of a try, and returns whether to repeat it. That is so for a lack of room
  // that has lasted less than `limit_s`, which is logged at intervals.
  bool WaitsForRoom(DiskWait& wait, const absl::Status& status, double limit_s);
  // As WaitsForRoom, but for any failure.
  bool TriesAgain(DiskWait& wait, const absl::Status& status, double limit_s);

  void SendServerOrders();
  // Sends the requests and inquiries that `transfer` has due to `servers`, which are by shard.
  void SendDue(Transfer& transfer, absl::Span<const PeerId> servers,
               absl::FunctionRef<Body(int chunk)> request);

  const Config given_config;
  const CoordinatorOptions options;
  Messenger& messenger;
  Recorder& recorder;
  Archive& archive;

  Roster roster{options.first_server};
  // Has the admitted workers that are trusted with samples.
  LeaseTable leases{{.open_steps = given_config.cluster.staleness_bound() + 1}};
  DataCheck data_check;  // Has the other admitted workers, and is empty if `leases` has none.

  absl::Time now;
  absl::Duration awake;  // Node::awake, by which all deadlines go.
  // Rests on the earlier manifest, if there is one, until the first worker's offer replaces it.
  std::optional<Job> job;
  bool job_is_offered = false;
  uint64_t term = 0;                   // The newest term that members have been told of.
  std::optional<Placement> placement;  // Unset while a term gathers its servers.
  Commit last_commit;
  std::optional<absl::Status> conclusion;
  // Servers are leaving, and hand their shards over. So the job does not wind up for them.
  bool hands_over = false;
  DiskWait disk_wait;  // Paces every file operation but the saving of checkpoints.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_CONTEXT_H_
