#include "tests/simulator/memory_archive.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tables/row_forms.h"
#include "ps/table/bucket_changes.h"

namespace shoal::simulator {

bool MemoryArchive::DamageNewest() {
  if (checkpoints_.empty()) return false;
  Checkpoint& newest = checkpoints_.rbegin()->second;
  if (world_.random().Chance(0.4)) {
    newest.damaged = true;
  } else {
    newest.damaged_chunk =
        static_cast<int>(world_.random().Between(0, std::ssize(newest.states) - 1));
  }
  return true;
}

void MemoryArchive::Close() {
  if (writing_) world_.Count("checkpoint: lost with its process");
  writing_.reset();
  opening_.Abandon();
  opened_.reset();
  base_.reset();
  failed_step_ = 0;
}

absl::Status MemoryArchive::SaveTerms(const ps::Terms& terms) {
  if (terms.newest < terms_.newest || terms.live < terms_.live) world_.Fail("a term went back");
  RETURN_IF_ERROR(history_.Write());
  terms_ = terms;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Commit>> MemoryArchive::OpenNewest() {
  opened_.reset();
  failed_step_ = 0;
  RETURN_IF_ERROR(opening_.Continue());
  if (rots_ && world_.random().Chance(0.15)) DamageNewest();
  while (!checkpoints_.empty() && checkpoints_.rbegin()->second.damaged) {
    world_.Count("checkpoint: found damaged");
    checkpoints_.erase(newest_step());
  }
  if (checkpoints_.empty()) return std::nullopt;
  return opened_.emplace(checkpoints_.rbegin()->second).commit;
}

absl::StatusOr<Payload> MemoryArchive::Read(int chunk) {
  if (!opened_) return absl::InternalError("no checkpoint is open");
  if (forbids_chunks_) world_.Fail("the coordinator reads a chunk, though its server could");
  const int64_t step = opened_->commit.position.step;
  if (chunk == checkpoints_.at(step).damaged_chunk) {
    world_.Count("checkpoint: found damaged while it is loaded");
    checkpoints_.erase(step);
    opened_.reset();
    return absl::DataLossError("a checksum does not match");
  }
  if (opened_->layout.buckets().Contains(chunk)) world_.Count("tables: a bucket is restored");
  return opened_->states.at(chunk);
}

absl::StatusOr<Payload> MemoryArchive::ReadPiece(int64_t step, uint64_t fingerprint, int chunk) {
  const auto found = checkpoints_.find(step);
  if (found == checkpoints_.end() || found->second.serial != fingerprint) {
    return absl::NotFoundError("no such checkpoint");
  }
  if (chunk == found->second.damaged_chunk) return absl::DataLossError("a checksum does not match");
  world_.Count("part: a server reads a chunk itself");
  return found->second.states.at(chunk);
}

ps::Archive::SaveTicket MemoryArchive::BeginSave(const Config& config, const Manifest& manifest,
                                                 const Commit& commit, const SavePlan& plan) {
  if (writing_) world_.Fail("two checkpoints are written at once");
  opened_.reset();
  outcome_.reset();
  ++saves_;
  written_parts_.clear();
  tables_ = manifest.parameters.tables();
  state_form_ = StateForm(tables_, config.tables.OptimizerBeside(config.optimizer));
  if (plan.base_step != 0 && (!base_ || base_->commit.position.step != plan.base_step)) {
    world_.Fail("a checkpoint is to share the rows of one that is not the last full one");
  }
  const bool can_link = base_ && !world_.random().Chance(0.1);
  writing_ = {commit, ChunkLayout(manifest.parameters), {}, saves_, can_link ? plan.base_step : 0};
  will_fail_ = !history_.Write().ok();
  if (will_fail_) Finish(absl::ResourceExhaustedError("no space left on device"));
  return {saves_, writing_->base_step};
}

void MemoryArchive::PutPart(uint64_t token, int shard, std::map<int, Payload> states) {
  if (HasFolder(token)) written_parts_[shard] = std::move(states);
}

absl::Status MemoryArchive::AdoptPart(int shard, const PartReceipt& /*receipt*/) {
  const auto part = written_parts_.extract(shard);
  if (!writing_) return absl::OkStatus();
  if (part.empty()) world_.Fail("a part is adopted that its server has not finished");
  if (part.empty()) return absl::NotFoundError("no such part");
  world_.Count("part: is written by its server");
  for (const auto& [chunk, state] : part.mapped()) Take(chunk, state);
  return absl::OkStatus();
}

void MemoryArchive::Take(int chunk, const Payload& state) {
  const bool is_change = writing_->base_step != 0 && writing_->layout.buckets().Contains(chunk);
  if (!writing_->states.emplace(chunk, is_change ? WithBase(chunk, state) : state).second) {
    world_.Fail("a chunk is saved twice");
  }
}

Payload MemoryArchive::WithBase(int chunk, const Payload& changes) {
  const Payload whole = ps::WithChanges(
      RowBlock::Parse(base_->states.at(chunk), state_form_).value(),
      RowBlock::Parse(changes, state_form_).value(), tables_, writing_->commit.position.step);
  if (changes.size() < whole.size()) world_.Count("tables: a checkpoint leaves unchanged rows out");
  return whole;
}

void MemoryArchive::Save(int chunk, const Payload& state) {
  if (!writing_) return;
  if (forbids_chunks_) world_.Fail("the coordinator writes a chunk, though its server could");
  world_.Count("part: a chunk goes through the coordinator");
  Take(chunk, state);
  if (world_.random().Chance(0.1)) {
    backlogged_until_ = world_.now() + world_.random().Seconds(0.001, 0.3);
  }
}

void MemoryArchive::EndSave(bool whole) {
  if (!will_fail_) Finish(whole ? absl::OkStatus() : absl::CancelledError("abandoned"));
}

void MemoryArchive::Finish(const absl::Status& outcome) {
  world_.After(world_.random().Seconds(0.001, 0.3), [this, outcome, save = saves_] {
    if (save != saves_ || !writing_) return;
    if (outcome.ok()) Publish();
    const int64_t step = writing_->commit.position.step;
    if (step == failed_step_) world_.Count("checkpoint: tried again");
    if (will_fail_) {
      failed_at_ = world_.now();
      failed_step_ = step;
    }
    world_.Count(outcome.ok() ? "checkpoint: published"
                 : will_fail_ ? "checkpoint: failed"
                              : "checkpoint: abandoned");
    writing_.reset();
    outcome_ = outcome;
  });
}

void MemoryArchive::Publish() {
  const int64_t step = writing_->commit.position.step;
  const Version* version = history_.Find(step);
  bool right = version != nullptr && SameDecision(version->record.commit, writing_->commit);
  for (auto& [chunk, state] : writing_->states) {
    right = right && version->Has(writing_->layout, chunk, state);
    const absl::Span<const float> values = state.As<float>();
    const auto copy = std::make_shared<std::vector<float>>(values.begin(), values.end());
    state = Payload(copy, absl::MakeConstSpan(*copy));
  }
  if (!right || std::ssize(writing_->states) != writing_->layout.buckets().end) {
    world_.Fail(absl::StrCat("the checkpoint of step ", step, " is not what that step left"));
  }
  if (writing_->base_step == 0) base_ = writing_;
  checkpoints_[step] = *std::move(writing_);
}

}  // namespace shoal::simulator
