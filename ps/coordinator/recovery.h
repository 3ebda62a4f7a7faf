#ifndef PS_COORDINATOR_RECOVERY_H_
#define PS_COORDINATOR_RECOVERY_H_

#include <optional>
#include <set>

#include "ps/coordinator/activity.h"
#include "ps/coordinator/checkpoint_schedule.h"
#include "ps/coordinator/context.h"
#include "ps/coordinator/hosting_wait.h"
#include "ps/coordinator/resizer.h"

namespace shoal::ps {

// Brings a term to the point where it can train: numbers it, decides which server holds which shard
// and from which version, and has their copies filled. A job's first term is no different.
class Recovery {
 public:
  enum class Gathered { kNotYet, kPlaced, kNothingToSave };

  Recovery(Context& context, CheckpointSchedule& checkpoints, Resizer& resizer)
      : context_(context),
        checkpoints_(checkpoints),
        resizer_(resizer),
        terms_(context.options.terms) {}

  // Takes the next term's number, which SaveTerm must then announce.
  void NextTerm();
  // Saves the term before anyone hears of it, so that a later coordinator never uses the same one.
  // False if that has failed; see Context::Check.
  bool SaveTerm();
  // Saves the wanted number of shards if it has changed, for a coordinator that takes over.
  void SaveWantedShards();
  bool term_is_saved() const { return context_.term == terms_.newest; }

  // Sets Context::placement once enough servers have reported. While winding up it does so only if
  // their copies have steps that no checkpoint has. A job that is `finishing` may need no worker,
  // and so waits for no hosted server.
  Gathered Gather(bool finishing);
  bool awaits_hosted_servers() const { return awaits_hosted_servers_; }
  // Returns true once all copies are filled, workers are there, and the term is saved as live.
  bool Fill();
  // Answers a server that fills a copy from the checkpoint. Returns false if that has turned out
  // damaged, so that a new term must pick another.
  bool OnFetch(PeerId server, const FetchState& fetch);
  // What the term is busy with. Call only while it is gathering or filling.
  std::optional<Activity> activity() const;

 private:
  absl::Status SaveTerms();
  // Whether a coordinator that has taken over should still wait for the servers of the last one.
  bool ExpectsSurvivors(absl::Span<const Candidate> candidates) const;
  // Goes on from the copies in `survivors`, and moves them first if they are not where they belong.
  bool PlaceOnOrFrom(Placement survivors, absl::Span<const Candidate> candidates, int staying);
  bool PlaceFromArchive(absl::Span<const Candidate> candidates, int shards);
  void Place(Placement placement, absl::Span<const Candidate> candidates);
  void LogWhereShardsLie() const;
  bool FillsFromCheckpoint() const;

  Context& context_;
  CheckpointSchedule& checkpoints_;
  Resizer& resizer_;
  Terms terms_;
  absl::Duration next_save_of_wanted_;
  HostingWait hosting_wait_;
  bool awaits_hosted_servers_ = false;
  bool has_awaited_added_servers_ = false;
  bool verifying_ = false;  // The archive has yet to say which checkpoint is whole.
  bool starting_ = false;   // The term is saved as live, and the recorder has yet to say OK.
  std::set<int> restored_;  // The chunks and buckets that this term has read from the checkpoint.
  absl::Duration placed_at_;
  bool has_trained_ = false;  // Some term of this coordinator has been live.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_RECOVERY_H_
