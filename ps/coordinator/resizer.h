#ifndef PS_COORDINATOR_RESIZER_H_
#define PS_COORDINATOR_RESIZER_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ps/coordinator/context.h"

namespace shoal::ps {

// Decides how many shards the job has, and when it changes that number or the servers that hold
// them. Lifecycle finds the step boundary for such a resize, and Recovery carries it out as a term.
class Resizer {
 public:
  // Why the job does not have the number of shards that was last asked for.
  struct Refusal {
    int servers = 0;
    std::string cause;
  };

  explicit Resizer(Context& context);

  // Takes a ScaleRequest, which may be a repeat.
  void OnRequest(int servers, bool after_last_step);
  // Call when a server's first report to this coordinator has come.
  void OnServerJoined(const Peer& server);
  // Call when a server says that it is leaving, and before one that has said Goodbye is removed.
  void OnServerLeaves(PeerId id);
  // Call before a server with a slot is removed for any other reason.
  void OnServerLost(PeerId id);
  // Call after every change of the roster. Sets Context::hands_over.
  void Review();

  // The next four are for a live term.
  //
  // Whether to begin a term at the next step boundary.
  bool IsDue(bool steps_to_come) const;
  // Whether a leaving server has waited too long for that boundary.
  bool IsOverdue() const;
  // Call before the term of a resize begins.
  void OnResizeBegins();
  // Dismisses the leaving and the surplus servers that the term does without.
  void LetServersGo();

  // The next seven are for a term that is not yet live.
  //
  // The fenced servers, with the leaving ones marked if they are to hand their shards over.
  std::vector<Candidate> Candidates(uint64_t term) const;
  // How many shards a term with `staying` servers to choose from should have.
  int ShardsFor(int staying, bool from_survivors) const;
  // Returns whether the shards may move from `from` to `to`. If not, the job stops wanting that.
  bool Allows(const Placement& from, const Placement& to);
  // Call when a server that the term's moving shards need is lost.
  void OnMoveFailed();
  // Call regularly while shards move. Returns true, having given the resize up, if a server lacks
  // the memory for its new copies or has long received nothing.
  bool GivesUpMove();
  // Call with Context::placement set, when the term is about to be saved as live.
  void OnFilled();
  // Call when that term starts to train.
  void OnLive();

  // The job waits until it has this many servers that stay.
  int LeastServers() const;
  // The number of shards in the last live term, or else the number to start with.
  int shards() const { return shards_; }
  int wanted() const { return wanted_; }
  // Whether a term has begun for a resize, and its shards have yet to be placed.
  bool planned() const { return planned_; }
  // Whether servers are awaited for a resize, or shards are about to move or moving.
  bool under_way() const;
  const std::optional<Refusal>& refusal() const { return refusal_; }
  bool WasReleased(PeerId server) const { return released_.contains(server); }

 private:
  int replicas() const { return static_cast<int>(context_.config().cluster.replicas); }
  // The servers that are processes of their own, and are not leaving.
  int StayingServers() const;
  // Why the number of shards cannot change at all, if that is so.
  std::optional<std::string> WhyFixed() const;
  std::optional<std::string> WhyNot(int servers, bool after_last_step) const;
  void Refuse(int servers, std::string cause);
  // Ends a resize that cannot be done, so that the job goes on as it was.
  void GiveUp(std::string cause);
  void AwaitServers();
  void ReviewGrowth();
  void ReviewLeavers();
  void ReviewLostAdditions();

  Context& context_;
  int shards_;
  int wanted_;
  std::optional<Refusal> refusal_;
  bool has_trained_ = false;
  bool gave_up_ = false;  // Some move could not be done.

  // The job grows no earlier than `grow_at_`. While `awaits_servers_`, that is a deadline for them.
  absl::Duration grow_at_;
  bool awaits_servers_ = false;

  bool planned_ = false;
  std::optional<absl::Duration> paused_at_;  // Set from a resize's beginning until it is live.
  int live_shards_ = 0;                      // The number of shards when training last began.
  int failed_moves_ = 0;
  int64_t moved_chunks_ = 0;  // The progress of the move under way, and when it was last made.
  absl::Duration moved_at_;

  std::set<PeerId> known_leavers_;
  // The servers that have begun to hand their shards over. No term waits for their replacements.
  std::set<PeerId> excused_;
  std::optional<absl::Duration> leaving_since_;
  // The leaving servers cannot hand over, so they stay for a checkpoint.
  bool saves_for_leavers_ = false;

  // The lost servers that had added their shards, and when the job stops awaiting replacements.
  int lost_additions_ = 0;
  absl::Duration replaced_by_;

  // The servers that may have lost their slots since the last live term.
  std::set<PeerId> surplus_;
  std::set<PeerId> released_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_RESIZER_H_
