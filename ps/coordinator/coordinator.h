#ifndef PS_COORDINATOR_COORDINATOR_H_
#define PS_COORDINATOR_COORDINATOR_H_

#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/protocol/node.h"
#include "ps/coordinator/admission.h"
#include "ps/coordinator/context.h"
#include "ps/coordinator/lifecycle.h"
#include "ps/coordinator/membership.h"
#include "ps/coordinator/wait_watch.h"

namespace shoal::ps {

// The node that runs a job. It passes each message to the part whose subject it is, and makes every
// member's order from what the parts have decided. It never sees a gradient.
class Coordinator : public Node, private Messenger {
 public:
  // `recorder` and `archive` must outlive the coordinator.
  Coordinator(Config config, CoordinatorOptions options, Recorder& recorder, Archive& archive);

  void PeerLost(PeerId peer) override;
  void Interrupt() override { context_.Conclude(absl::CancelledError("stopped")); }

 private:
  void OnMessage(const Message& message) override;
  void OnHeartbeat() override;
  void OnTick() override;

  void Send(PeerId to, Body body) override { Node::Send(to, std::move(body)); }
  void SendOrder(PeerId member) override;
  void EnterTerm(uint64_t term) override;
  void Dismiss(PeerId server) override;
  void Log(std::string line) override { Node::Log(std::move(line)); }

  void ShareTime();
  void Advance();
  void OnStopRequest(PeerId id, const StopRequest& request);
  // Returns whether the result was news.
  bool OnWorkerReport(PeerId id, Peer& worker, const WorkerReport& report);
  void OnMemberMessage(PeerId id, Peer& peer, const Message& message);
  void SendAllOrders();
  ShardSetup SetupOf(PeerId server) const;
  void RepeatOrders();

  Context context_;
  Lifecycle lifecycle_{context_};
  Membership membership_{context_, lifecycle_};
  Admission admission_{context_, membership_, routes_};
  WaitWatch waits_{context_, lifecycle_};

  uint64_t order_sequence_ = 0;
  absl::Duration next_advance_;  // A tick before this time has nothing to do.
  std::optional<absl::Duration> ended_at_;
  std::optional<PeerId> elected_;     // The worker whose Stop has `elected` set.
  std::set<PeerId> stop_requesters_;  // The commands that wait to hear how the job has ended.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_COORDINATOR_H_
