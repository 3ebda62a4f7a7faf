#include "ps/coordinator/data_check.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace shoal::ps {
namespace {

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

bool ReadSameWeights(const Lease& a, const Lease& b) {
  return a.term == b.term && a.newest_version() == b.newest_version();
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

std::optional<Lease> DataCheck::NextCheck(const Newcomer& newcomer, const Lease& first,
                                          absl::Span<const int64_t> begins) {
  if (!newcomer.last_lease || !ReadSameWeights(*newcomer.last_lease, first)) return first;
  const auto next = std::ranges::upper_bound(begins, newcomer.last_lease->begin);
  // The initial weights may ignore their input, so they serve for one check only.
  if (first.step == 0 || next == begins.end()) return std::nullopt;
  Lease check = first;
  check.begin = *next;
  check.end = std::min(*next + first.size(), first.total);
  return check;
}

std::vector<PeerId> DataCheck::Assign(const Lease& step, int64_t grain, absl::Duration now,
                                      absl::Span<const int64_t> begins) {
  Lease first = step;
  first.kind = LeaseKind::kCheck;
  first.step = step.newest_version();
  first.end = std::min(grain, step.total);
  const bool just_opened = std::exchange(newest_check_, first) != first;
  if (just_opened) references_.clear();
  std::vector<PeerId> given;
  for (auto& [id, newcomer] : newcomers_) {
    // A newcomer that has come too late once needs all of a step's time for its pull.
    const bool in_time = just_opened || newcomer.pause == absl::ZeroDuration();
    if (!newcomer.Idle(now) || !in_time) continue;
    const std::optional<Lease> check = NextCheck(newcomer, first, begins);
    if (!check) continue;
    newcomer.last_lease = newcomer.lease = check;
    newcomer.given_at = now;
    newcomer.holds_step =
        std::exchange(newcomer.responsive, false) && newcomer.patience > absl::ZeroDuration();
    newcomer.awaited_until = absl::ZeroDuration();
    newcomer.own.reset();
    newcomer.reference.reset();
    const auto known = std::ranges::find(references_, check->begin, &Reference::begin);
    if (known != references_.end()) newcomer.reference = known->tally;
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
  } else if (lease.kind == LeaseKind::kTrain && !result.abandoned) {
    if (ReadSameWeights(lease, newest_check_)) {
      references_.push_back({lease.begin, result.first_batch});
    }
    for (auto& [id, newcomer] : newcomers_) {
      if (newcomer.lease && ReadSameWeights(*newcomer.lease, lease) &&
          newcomer.lease->begin == lease.begin) {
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
  const Lease check = *std::exchange(newcomer.lease, std::nullopt);
  const int64_t step = check.step + 1;
  const Tally& own = *newcomer.own;
  const Tally& reference = *newcomer.reference;
  if (!std::isfinite(own.loss_sum) && !std::isfinite(reference.loss_sum)) return std::nullopt;
  if (Agree(own, reference, newcomer.tolerance)) {
    // One agreement could be chance, or come from weights that ignore their input. So the second
    // needs other weights, or another loss.
    const double loss = reference.mean_loss();
    if (!newcomer.agreement) newcomer.agreement = {step, loss};
    const Agreement& first = *newcomer.agreement;
    const bool is_second = step != first.step ||
                           std::abs(loss - first.mean_loss) > newcomer.tolerance * std::abs(loss);
    return is_second ? std::optional(absl::OkStatus()) : std::nullopt;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "its data or its script is not the job's: ", check.begin == 0 ? "the first" : "a later",
      " micro-batch of step ", step, " gave it ", Describe(own), ", and another worker ",
      Describe(reference),
      "; give every worker the same data in the same order, and seed all randomness from "
      "batch.seed, or else set cluster.check_data=false"));
}

}  // namespace shoal::ps
