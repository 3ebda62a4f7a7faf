// A real coordinator among stand-ins for its members and its disk, which a test steers.
#ifndef PS_COORDINATOR_TEST_SUPPORT_H_
#define PS_COORDINATOR_TEST_SUPPORT_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ps/coordinator/coordinator.h"

namespace shoal::ps {

// A recorder and archive that note what they are given. A call that is named in `slow` returns
// InProgress().
class NotingDisk : public Recorder, public Archive {
 public:
  void OnMembers(const std::vector<ProcessEntry>& /*servers*/,
                 const std::vector<ProcessEntry>& /*workers*/) override {}
  void OnTables(const TableMetrics& latest) override { metrics = latest; }
  absl::Status OnResolved(const Config& /*config*/, const Manifest& /*manifest*/,
                          int64_t /*total_steps*/) override {
    return {};
  }
  absl::Status OnStart(const Position& /*position*/) override;
  void OnStep(const StepRecord& record) override { commits.push_back(record.commit); }
  absl::Status OnRows(int64_t /*end*/, std::string_view /*predictions*/) override { return {}; }
  void OnEvaluation(int64_t /*step*/, const Tally& /*tally*/, const Scores& /*scores*/) override {}
  bool WantsWeights(bool last) const override { return last; }
  absl::Status OnBucket(int bucket, const Payload& /*rows*/) override;
  absl::Status OnAllWeights() override { return Call("OnAllWeights"); }
  absl::Status OnFinished(const Position& /*position*/, Ending::Cause /*cause*/) override {
    return Call("OnFinished");
  }

  absl::Status SaveTerms(const Terms& /*terms*/) override { return Call("SaveTerms"); }
  absl::StatusOr<std::optional<Commit>> OpenNewest() override;
  absl::StatusOr<Payload> Read(int /*chunk*/) override { return Payload(); }
  SaveTicket BeginSave(const Config& /*config*/, const Manifest& /*manifest*/, const Commit& commit,
                       const SavePlan& plan) override;
  void Save(int chunk, const Payload& /*state*/) override { saved.insert(chunk); }
  void EndSave(bool whole) override;
  bool Backlogged() override { return false; }
  std::optional<absl::Status> SaveOutcome() override { return outcome_; }

  std::set<std::string> slow;
  std::set<std::string> full;  // These calls find no room.
  std::map<std::string, int> calls;
  std::vector<Commit> commits;
  std::vector<int64_t> bases;   // The SavePlan::base_step of each checkpoint.
  std::multiset<int> exported;  // The buckets that have come since OnStart.
  std::multiset<int> saved;     // The chunks and buckets that have come since BeginSave.
  std::optional<Commit> checkpoint;
  TableMetrics metrics;

 private:
  absl::Status Call(const std::string& name);

  Commit saving_;
  std::optional<absl::Status> outcome_;
};

// Members answer every order at once and hold no values. Each Tick lasts one heartbeat, and a
// worker finishes one lease in it.
class ScriptedJob {
 public:
  struct Server {
    ShardReport report;
    uint64_t term = 0;
    std::set<int> awaited;  // The chunks and buckets that the checkpoint has yet to give.
  };
  struct Worker {
    // Computes a lease, and returns nothing for as long as that takes.
    std::function<std::optional<LeaseResult>(const Lease&)> compute;
    std::optional<Lease> lease;
  };

  static constexpr PeerId kFirstServer = 2;
  static constexpr PeerId kFirstWorker = 100;

  // The job has cluster.servers servers and one worker.
  // With `eval_rows`, its workers evaluate that many by rows.
  ScriptedJob(const Config& config, const ParameterList& parameters, int64_t eval_rows = 0);

  static LeaseResult ResultOf(const Lease& lease);

  void AddServer(PeerId id, bool adds_shard = false);
  void AddWorker(PeerId id);
  void Kill(PeerId member);

  void Tick(int times = 1);
  // Returns false if `condition` does not come true within ten minutes of the job's time.
  bool RunUntil(const std::function<bool()>& condition);
  absl::Status RunToEnd();
  // Returns the JSON with which the coordinator answers `request`.
  std::string Status(Body request = StatusRequest{});

  NotingDisk disk;
  Coordinator coordinator;
  std::map<PeerId, Server> servers;
  std::map<PeerId, Worker> workers;
  // May change a server's answer to a FetchState or Pull, or drop it by returning false.
  std::function<bool(int chunk, Payload& values)> on_answer;
  std::string log;

 private:
  void Deliver(PeerId from, Body body);
  void Report(PeerId server);
  void Settle();
  void OnServerMessage(const Message& message);
  std::optional<Payload> Answer(int chunk, bool with_state);

  Offer offer_;
  Job job_;
  absl::Time now_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_TEST_SUPPORT_H_
