#ifndef PS_COORDINATOR_COORDINATOR_H_
#define PS_COORDINATOR_COORDINATOR_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/config/config.h"
#include "common/protocol/node.h"
#include "ps/coordinator/archive.h"
#include "ps/coordinator/data_check.h"
#include "ps/coordinator/director.h"
#include "ps/coordinator/job.h"
#include "ps/coordinator/lease_table.h"
#include "ps/coordinator/recorder.h"
#include "ps/coordinator/roster.h"
#include "ps/coordinator/status.h"
#include "ps/coordinator/stuck_watch.h"

namespace shoal::ps {

// The node that runs a job: it admits servers and workers, notices when they are gone, and tells
// each what the Director wants of it. It never sees a gradient. Its notes are what the job's owner
// reads.
class Coordinator : public Node, private Director::Stage {
 public:
  struct Options {
    std::string version;  // That members must have.
    PeerId first_server;  // The one in the coordinator's process.
    // As last saved, but for `job`, which is new unless the earlier coordinator's members are to be
    // taken back.
    Terms terms;
    bool takes_over = false;  // `terms.job` is the earlier coordinator's.
    // Of the run that this one goes on with, if any.
    std::optional<Manifest> earlier_manifest;
    std::vector<std::string> allowed_changes;  // Config keys.
    // Members that saw this in the run's folder have left already, so the job does not wait for
    // them.
    bool was_finished = false;
    Access access;
    std::string advertised_host;  // The coordinator's.
    // How and where the run that this one goes on with has finished, if it has and is unchanged.
    std::optional<Ending> earlier_ending;
  };

  // `recorder` and `archive` must outlive the coordinator.
  Coordinator(Config config, Options options, Recorder& recorder, Archive& archive);

  void PeerLost(PeerId peer) override;
  void Interrupt() override;

 private:
  void OnMessage(const Message& message) override;
  void OnHeartbeat() override;
  void OnTick() override { Advance(); }

  void EnterTerm(uint64_t term) override;
  void Instruct(PeerId member) override;
  void Request(PeerId server, Body request) override { Send(server, std::move(request)); }
  void Dismiss(PeerId server) override;
  void Announce(std::string note) override { Log(std::move(note)); }

  void Advance();
  void Greet(PeerId id, const Hello& hello);
  void TestAddress(PeerId id, const Peer& server);
  void Hear(PeerId id, Peer& peer, const Message& message);
  void OnStopRequest(const StopRequest& request);
  void OnGoodbye(PeerId id, const Goodbye& goodbye);
  void TakeResult(PeerId id, Peer& worker, const LeaseResult& result);
  void OnOtherData(PeerId id, const absl::Status& verdict);
  absl::Status Resolve(Offer first);
  void Admit(PeerId id, Peer& worker, const Offer& offer);
  void Refuse(PeerId id, const Peer& peer, const absl::Status& reason);
  void Remove(PeerId id, const std::string& what_happened, bool failed, bool out_of_memory = false);
  // Takes a worker off all lists, and returns its lease if its failure makes that suspect.
  std::optional<LeaseTable::Suspect> Forget(PeerId id, bool failed);
  void RecordMembers();
  void CheckDeadlines();
  void EndStuckWorkers();
  void ReportLongWait();
  std::optional<Lease> LeaseOf(PeerId worker) const;
  // Who is needed and not there; else empty.
  std::string Vacancy() const;
  JobView View() const;

  const Config& config() const { return resolved_ ? resolved_->config : given_config_; }
  bool ended() const { return director_.phase() == Director::Phase::kEnded; }

  Config given_config_;
  Options options_;
  Recorder& recorder_;
  std::optional<Job> resolved_;
  bool offered_ = false;  // Until then resolved_ rests on the earlier manifest, if anything.
  std::optional<Welcome> welcome_;

  Roster roster_;
  std::map<PeerId, absl::Duration> address_tests_;  // When each server's began.
  LeaseTable leases_;     // Has the admitted workers that are trusted with samples.
  DataCheck data_check_;  // Has the others, and is empty if leases_ has none.
  StuckWatch stuck_watch_;
  Director director_;
  uint64_t order_sequence_ = 0;
  int64_t worker_joins_ = 0;
  absl::Duration staffed_at_;  // When the job last had no vacancy.
  absl::Duration reminded_at_ = -absl::InfiniteDuration();
  absl::Duration progressed_at_;  // When a lease that the job needed last ended.
  absl::Duration next_wait_report_;
  std::optional<absl::Duration> ended_at_;
  std::optional<PeerId> elected_;     // See Stop.
  std::set<PeerId> stop_requesters_;  // They are told how the job has ended.
  bool last_worker_was_lost_ = false;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_COORDINATOR_H_
