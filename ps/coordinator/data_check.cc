#include "ps/coordinator/data_check.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace shoal::ps {
namespace {

// One agreement could be chance, or come from initial weights that ignore their input.
constexpr int kAgreementsNeeded = 2;
// The tolerance for each counted loss, since a sum near zero has no relative precision.
constexpr double kAbsoluteTolerance = 1e-7;
// A newcomer whose pull takes longer than a step must not keep its servers' links busy.
constexpr absl::Duration kShortestPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Seconds(8);
// The bounds of a step's wait for a check.
constexpr absl::Duration kLeastPatience = absl::Seconds(1);
constexpr absl::Duration kMostPatience = absl::Minutes(1);
// After a wait in vain, the job goes on this many times as long before it waits again.
constexpr int kPausePerWait = 10;

bool Agree(const Tally& a, const Tally& b, double tolerance) {
  return a.count == b.count && std::isfinite(a.loss_sum - b.loss_sum) &&
         std::abs(a.loss_sum - b.loss_sum) <=
             tolerance * std::max(std::abs(a.loss_sum), std::abs(b.loss_sum)) +
                 kAbsoluteTolerance * static_cast<double>(a.count);
}

std::string Describe(const Tally& tally) {
  return absl::StrFormat("a loss of %.7g with a count of %d", tally.loss_sum, tally.count);
}

}  // namespace

void DataCheck::Newcomer::OnLate(absl::Duration now) {
  lease.reset();
  pause = std::clamp(2 * pause, kShortestPause, kLongestPause);
  next_try = now + pause;
  if (!pulls_rows) return;
  if (awaited_until > absl::ZeroDuration()) next_try += kPausePerWait * patience;
  patience = std::clamp(2 * std::max(patience, now - given_at), kLeastPatience, kMostPatience);
}

bool DataCheck::WantsStep(absl::Duration now) const {
  return std::ranges::any_of(newcomers_,
                             [now](const auto& entry) { return entry.second.Idle(now); });
}

std::vector<PeerId> DataCheck::Assign(const Lease& step, int64_t grain, absl::Duration now) {
  Lease check = step;
  check.kind = LeaseKind::kCheck;
  check.step = step.newest_version();
  check.end = std::min(grain, step.total);
  const bool just_opened = std::exchange(newest_check_, check) != check;
  std::vector<PeerId> given;
  for (auto& [id, newcomer] : newcomers_) {
    // A newcomer that has come too late once needs all of a step's time for its pull.
    const bool in_time = just_opened || newcomer.pause == absl::ZeroDuration();
    if (!newcomer.Idle(now) || !in_time || newcomer.last_lease == check) continue;
    newcomer.last_lease = newcomer.lease = check;
    newcomer.given_at = now;
    newcomer.holds_step =
        std::exchange(newcomer.responsive, false) && newcomer.patience > absl::ZeroDuration();
    newcomer.awaited_until = absl::ZeroDuration();
    newcomer.own.reset();
    newcomer.reference.reset();
    if (reference_term_and_version_ == std::pair(check.term, check.step)) {
      newcomer.reference = reference_;
    }
    given.push_back(id);
  }
  return given;
}

std::optional<Lease> DataCheck::LeaseOf(PeerId worker) const {
  const auto found = newcomers_.find(worker);
  return found == newcomers_.end() || found->second.own ? std::nullopt : found->second.lease;
}

bool DataCheck::HoldsUp(const Lease& round, absl::Duration now) {
  bool waits = false;
  for (auto& [id, newcomer] : newcomers_) {
    if (round.kind != LeaseKind::kTrain || !newcomer.lease ||
        newcomer.lease->step != round.newest_version()) {
      continue;
    }
    if (std::exchange(newcomer.holds_step, false)) newcomer.awaited_until = now + newcomer.patience;
    waits = waits || newcomer.Awaited(now);
  }
  return waits;
}

bool DataCheck::Awaits(PeerId worker, absl::Duration now) const {
  const auto found = newcomers_.find(worker);
  return found != newcomers_.end() && found->second.Awaited(now);
}

void DataCheck::Clear() {
  for (auto& [id, newcomer] : newcomers_) newcomer.lease.reset();
}

void DataCheck::OnResult(PeerId worker, const LeaseResult& result, absl::Duration now) {
  const Lease& lease = result.lease;
  if (const auto found = newcomers_.find(worker); found != newcomers_.end()) {
    Newcomer& newcomer = found->second;
    if (LeaseOf(worker) != lease) return;
    newcomer.responsive = true;
    if (result.abandoned) return newcomer.OnLate(now);
    newcomer.own = result.tally;
  } else if (lease.kind == LeaseKind::kTrain && lease.begin == 0 && !result.abandoned) {
    const std::pair version(lease.term, lease.newest_version());
    if (version > reference_term_and_version_) {
      reference_term_and_version_ = version;
      reference_ = result.first_batch;
    }
    for (auto& [id, newcomer] : newcomers_) {
      if (newcomer.lease && std::pair(newcomer.lease->term, newcomer.lease->step) == version) {
        newcomer.reference = result.first_batch;
      }
    }
  }
}

std::vector<std::pair<PeerId, absl::Status>> DataCheck::TakeVerdicts() {
  std::vector<std::pair<PeerId, absl::Status>> verdicts;
  for (auto& [id, newcomer] : newcomers_) {
    if (!newcomer.lease || !newcomer.own || !newcomer.reference) continue;
    if (const std::optional<absl::Status> verdict = Judge(newcomer)) {
      verdicts.emplace_back(id, *verdict);
    }
  }
  for (const auto& [id, verdict] : verdicts) Remove(id);
  return verdicts;
}

std::optional<absl::Status> DataCheck::Judge(Newcomer& newcomer) {
  const int64_t step = std::exchange(newcomer.lease, std::nullopt)->step + 1;
  const Tally& own = *newcomer.own;
  const Tally& reference = *newcomer.reference;
  if (!std::isfinite(own.loss_sum) && !std::isfinite(reference.loss_sum)) return std::nullopt;
  if (Agree(own, reference, newcomer.tolerance)) {
    return ++newcomer.agreements < kAgreementsNeeded ? std::nullopt
                                                     : std::optional(absl::OkStatus());
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "its data or its script is not the job's: the first micro-batch of step ", step, " gave it ",
      Describe(own), ", and another worker ", Describe(reference),
      "; give every worker the same data in the same order, and seed all randomness from "
      "batch.seed, or else set cluster.check_data=false"));
}

}  // namespace shoal::ps
