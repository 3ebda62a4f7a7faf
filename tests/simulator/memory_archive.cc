#include "tests/simulator/memory_archive.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::simulator {

bool MemoryArchive::DamageNewest() {
  if (checkpoints_.empty()) return false;
  checkpoints_.rbegin()->second.damaged = true;
  return true;
}

void MemoryArchive::Close() {
  if (writing_) world_.Count("checkpoint: lost with its process");
  writing_.reset();
  opening_.Abandon();
  opened_.reset();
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
  while (!checkpoints_.empty() && checkpoints_.rbegin()->second.damaged) {
    world_.Count("checkpoint: found damaged");
    checkpoints_.erase(newest_step());
  }
  if (checkpoints_.empty()) return std::nullopt;
  return opened_.emplace(checkpoints_.rbegin()->second).commit;
}

absl::StatusOr<Payload> MemoryArchive::Read(int chunk) {
  if (!opened_) return absl::InternalError("no checkpoint is open");
  if (opened_->layout.buckets().Contains(chunk)) world_.Count("tables: a bucket is restored");
  return opened_->states.at(chunk);
}

void MemoryArchive::BeginSave(const Config&, const Manifest& manifest, const Commit& commit) {
  if (writing_) world_.Fail("two checkpoints are written at once");
  opened_.reset();
  outcome_.reset();
  ++saves_;
  writing_ = {commit, ChunkLayout(manifest.parameters)};
  will_fail_ = !history_.Write().ok();
  if (will_fail_) Finish(absl::ResourceExhaustedError("no space left on device"));
}

void MemoryArchive::Save(int chunk, const Payload& state) {
  if (!writing_) return;
  if (!writing_->states.emplace(chunk, state).second) world_.Fail("a chunk is saved twice");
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
  checkpoints_[step] = *std::move(writing_);
}

}  // namespace shoal::simulator
