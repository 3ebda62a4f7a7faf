#include "ps/coordinator/saver.h"

#include <algorithm>

#include "ps/coordinator/due_requests.h"

namespace shoal::ps {
namespace {

// For all shards together. A chunk's state is three times what it counts for.
constexpr int64_t kCreditBytes = 4 << 20;
// Of 12 bytes of state a parameter. With a shard's own 16, that makes under 24.
constexpr double kMostKept = 0.6;
// Keeping this many parameters, 12 MiB, is never worth a wait.
constexpr int64_t kAlwaysKept = 1 << 20;

}  // namespace

Saver::Saver(const Job& job, const Commit& commit, std::vector<PeerId> holders, Archive& archive,
             absl::Duration now)
    : layout_(job.layout),
      step_(commit.position.step),
      holders_(std::move(holders)),
      archive_(archive) {
  const int shards = static_cast<int>(holders_.size());
  fetching_.emplace(layout_.all(), shards, kCreditBytes / shards, now);
  archive_.BeginSave(job.config, job.manifest, commit);
}

std::vector<std::pair<PeerId, Body>> Saver::TakeDue(absl::Duration now) {
  if (!fetching_ || archive_.Backlogged()) return {};
  return DueRequests(*fetching_, holders_, now,
                     [this](int chunk) { return FetchState{chunk, step_}; });
}

void Saver::Take(const ChunkState& state, absl::Duration now) {
  if (!fetching_ || state.version != step_ ||
      !layout_.FitsState(state.chunk, state.values.size()) ||
      !fetching_->Answer(state.chunk, now)) {
    return;
  }
  archive_.Save(state.chunk, state.values);
  if (!fetching_->done()) return;
  fetching_.reset();
  archive_.EndSave(/*whole=*/true);
}

std::optional<Hold> Saver::hold() const {
  return fetching_ ? std::optional(Hold{step_, fetching_->FirstUnanswered()}) : std::nullopt;
}

bool Saver::lets_commit() const {
  const ChunkRange& trained = layout_.trained();
  const int kept = fetching_ ? trained.end - fetching_->FirstUnanswered() : 0;
  return kept <= kMostKept * trained.size() || kept * trained.chunk_size <= kAlwaysKept;
}

void Saver::Abandon() {
  if (fetching_) archive_.EndSave(/*whole=*/false);
  fetching_.reset();
}

std::optional<absl::Status> Saver::Outcome() {
  std::optional<absl::Status> outcome = archive_.SaveOutcome();
  if (outcome) Abandon();
  return outcome;
}

}  // namespace shoal::ps
