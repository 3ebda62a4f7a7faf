#include "ps/coordinator/checkpoint_parts.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {
namespace {

// The credit of all shards together. A chunk's state is three times what it counts for.
constexpr int64_t kCreditBytes = 4 << 20;
// These two count the checkpoints for which a server that has failed is not asked to write.
constexpr int kPauseGrowth = 4;
constexpr int kLongestPause = 1 << 20;

}  // namespace

CheckpointParts::CheckpointParts(Context& context, PartHistory& history, int64_t base_step)
    : context_(context),
      history_(history),
      step_(context.step()),
      holders_(context.placement->holders),
      ticket_(context.archive.BeginSave(context.job->config, context.job->manifest,
                                        context.last_commit, {shards(), base_step})),
      parts_(shards(), {.progressed_at = context.awake}),
      fetching_(shards(), kCreditBytes / shards()) {
  for (int shard = 0; shard < shards(); ++shard) {
    // A server writes only its copy 0, and a term that is begun to save may have only a backup.
    const PeerId server = holders_[shard];
    int& to_fetch = history.failures[server].checkpoints_to_fetch;
    if (ticket_.token == 0 || context.placement->SlotOf(server) != shard || to_fetch > 0) {
      Fetch(shard);
    }
    to_fetch = std::max(0, to_fetch - 1);
  }
}

void CheckpointParts::Fetch(int shard) {
  parts_[shard].way = Part::Way::kFetched;
  fetching_.Add(context_.job->layout.all(), context_.awake, shard);
  fetching_.Add(SizedBuckets(context_), context_.awake, shard);
}

absl::Status CheckpointParts::Continue() {
  for (int shard = 0; shard < shards(); ++shard) {
    if (parts_[shard].way != Part::Way::kWritten) continue;
    if (const absl::Status cause = FollowWriter(shard); !cause.ok()) {
      RETURN_IF_ERROR(FetchInstead(shard, cause));
    }
  }
  if (!fetching_.done() && !context_.archive.Backlogged()) {
    context_.SendDue(fetching_, holders_,
                     [this](int chunk) { return FetchState{chunk, step_, base_step()}; });
  }
  return absl::OkStatus();
}

absl::Status CheckpointParts::FollowWriter(int shard) {
  const Peer* const server = context_.roster.Find(holders_[shard]);
  if (server == nullptr) return absl::OkStatus();  // The term is about to end.
  Part& part = parts_[shard];
  const std::optional<PartReport>& report = server->report.part;
  if (report && report->token == ticket_.token) {
    const int first_chunk = std::min(report->first_chunk, context_.job->layout.buckets().end);
    if (first_chunk > part.first_chunk) part = {part.way, first_chunk, context_.awake};
    if (report->outcome) {
      RETURN_IF_ERROR(*report->outcome);
      RETURN_IF_ERROR(context_.archive.AdoptPart(shard, report->receipt));
      part.way = Part::Way::kAdopted;
      return absl::OkStatus();
    }
  }
  // A server that is leaving waits for twice as long, in which its part can still be fetched.
  const double limit_s = context_.config().cluster.reconnect_timeout_s / 2;
  if (context_.awake - part.progressed_at <= absl::Seconds(limit_s)) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat("it has written nothing for ", limit_s,
                                                  " s (half of cluster.reconnect_timeout_s)"));
}

absl::Status CheckpointParts::FetchInstead(int shard, const absl::Status& cause) {
  const PeerId server = holders_[shard];
  const std::string name = context_.roster.peers().at(server).Name();
  const std::string failure = absl::StrCat(name, " could not write its part: ", cause.message());
  if (!absl::IsNotFound(cause)) {
    auto& [pause, checkpoints_to_fetch] = history_.failures[server];
    checkpoints_to_fetch = pause = std::min(kPauseGrowth * pause, kLongestPause);
  }
  if (parts_[shard].first_chunk > 0) {
    if (context_.step() != step_) return absl::UnavailableError(failure);
    needs_current_version_ = true;
  }
  if (!absl::IsNotFound(cause)) {
    context_.messenger.Log(absl::StrCat(failure, "; the first server writes it instead"));
  } else if (history_.reported.insert(server).second) {
    context_.messenger.Log(absl::StrCat(
        name, " does not see output_dir, so its part of each checkpoint goes through the first"));
  }
  Fetch(shard);
  return absl::OkStatus();
}

void CheckpointParts::OnChunk(const ChunkState& state) {
  if (state.version != step_ || state.base_step != base_step() || !fetching_.Awaits(state.chunk)) {
    return;
  }
  const Job& job = *context_.job;
  if (!job.layout.FitsState(state.chunk, state.values.size()) &&
      !job.FitsBucket(state.chunk, state.values, job.BucketStateForm())) {
    return;
  }
  fetching_.Answer(state.chunk, context_.awake);
  ++fetched_;
  context_.archive.Save(state.chunk, state.values);
}

bool CheckpointParts::done() const {
  return fetching_.done() && std::ranges::count(parts_, Part::Way::kWritten, &Part::way) == 0;
}

int CheckpointParts::progress() const {
  int chunks = fetched_;
  for (int shard = 0; shard < shards(); ++shard) {
    if (parts_[shard].way == Part::Way::kFetched) continue;
    chunks += ChunkRange{0, parts_[shard].first_chunk}.CountOf(shard, shards());
  }
  return chunks;
}

Hold CheckpointParts::hold() const {
  int first = fetching_.done() ? context_.job->layout.buckets().end : fetching_.FirstUnanswered();
  for (const Part& part : parts_) {
    if (part.way == Part::Way::kWritten) first = std::min(first, part.first_chunk);
  }
  return {step_, first, base_step()};
}

uint64_t CheckpointParts::TokenFor(PeerId server) const {
  const auto shard = context_.placement->SlotOf(server);
  return 0 <= shard && shard < shards() && parts_[shard].way == Part::Way::kWritten ? ticket_.token
                                                                                    : 0;
}

}  // namespace shoal::ps
