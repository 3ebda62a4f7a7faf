#include "ps/coordinator/lease_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace shoal::ps {
namespace {

// A lease is overdue after twice the time that it should take, and this much more.
constexpr absl::Duration kPatience = absl::Milliseconds(50);
// What a lease should take while no worker has been measured.
constexpr absl::Duration kUnmeasuredLeaseTime = absl::Seconds(10);
// Looking for overdue leases after every message would make a step's cost quadratic.
constexpr absl::Duration kReviewInterval = absl::Milliseconds(5);
// Each result pays for a look at this many workers, so that sharing out work is not quadratic.
constexpr int kWorkersPerResult = 32;
constexpr double kOverheadSmoothing = 0.1;
// Shares in proportion to speeds give every worker a part, and hardly follow noise. So others
// replace them only to finish a step sooner by both this share of its time and these seconds.
constexpr double kLeastRelativeGain = 0.05;
constexpr double kLeastGainSeconds = 0.05;
// An evaluation's last leases shrink, down to this part of the largest.
constexpr int64_t kSmallestLastLeaseDivisor = 8;

// See Round::costs.
std::vector<double> CostsOf(std::vector<uint16_t> lengths, int64_t samples) {
  lengths.resize(samples);
  const auto known = static_cast<double>(samples - std::ranges::count(lengths, 0));
  if (known == 0) return {};
  const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) / known;
  std::vector<double> costs(samples);
  std::ranges::transform(lengths, costs.begin(),
                         [mean](uint16_t length) { return length == 0 ? 1 : length / mean; });
  return costs;
}

double WorkOf(absl::Span<const double> costs, int64_t begin, int64_t end) {
  if (costs.empty()) return static_cast<double>(end - begin);
  const absl::Span<const double> part = costs.subspan(begin, end - begin);
  return std::accumulate(part.begin(), part.end(), 0.0);
}

}  // namespace

void LeaseTable::AddWorker(PeerId worker, bool warm) {
  if (workers_.try_emplace(worker, Worker{.pace = Pace(warm)}).second) idle_.insert(worker);
  if (warm) turns_.OnWorkerReady();
}

std::optional<LeaseTable::Suspect> LeaseTable::RemoveWorker(PeerId worker, bool failed) {
  idle_.erase(worker);
  const auto removed = workers_.extract(worker);
  Piece* piece = removed && removed.mapped().lease ? OpenPiece(*removed.mapped().lease) : nullptr;
  if (piece == nullptr) return std::nullopt;
  if (!removed.mapped().probing) --piece->holders;
  next_review_ = absl::ZeroDuration();
  return failed ? std::optional(Suspect{piece->lease, ++piece->failures}) : std::nullopt;
}

void LeaseTable::Open(const Lease& whole, int64_t largest_lease, absl::Duration patience) {
  rounds_.push_back({whole, largest_lease, patience});
  opened_ = true;
  if (whole.kind != LeaseKind::kTrain) return;
  if (auto told = coming_lengths_.extract(whole.step)) {
    rounds_.back().costs = CostsOf(std::move(told.mapped()), whole.total);
  }
}

void LeaseTable::Clear() {
  rounds_.clear();
  coming_lengths_.clear();
  for (auto& [id, worker] : workers_) {
    worker.lease.reset();
    idle_.insert(id);
  }
}

const LeaseTable::Round* LeaseTable::RoundOf(const Lease& lease) const {
  const auto round = std::ranges::find_if(rounds_, [&](const Round& open) {
    return open.whole.kind == lease.kind && open.whole.step == lease.step;
  });
  return round == rounds_.end() ? nullptr : &*round;
}

LeaseTable::Piece* LeaseTable::OpenPiece(const Lease& lease) {
  auto* round = const_cast<Round*>(RoundOf(lease));
  if (round == nullptr) return nullptr;
  Piece& piece = round->pieces.at(lease.begin);
  return piece.tally ? nullptr : &piece;
}

std::vector<PeerId> LeaseTable::Assign(absl::Duration now) {
  if (!opened_ && now < next_review_ && (results_ + 1) * kWorkersPerResult < workers()) return {};
  opened_ = false;
  results_ = 0;
  // Leases are run again before new ones are cut, since the oldest step holds up all others.
  if (!idle_.empty() && (now >= next_review_ || options_.open_steps > 1)) RunAgain(now);
  for (Round& round : rounds_) {
    if (!idle_.empty() && round.leased < round.whole.total) Cut(round, now);
  }
  return std::exchange(given_, {});
}

void LeaseTable::Give(PeerId id, Piece& piece, bool probe, absl::Duration now) {
  Worker& worker = workers_[id];
  worker.lease = piece.lease;
  worker.given_at = now;
  worker.work = piece.work;
  worker.probing = probe;
  idle_.erase(id);
  given_.push_back(id);
  if (probe) return;
  worker.pace.GotShare();
  ++piece.holders;
  piece.given_at = now;
  piece.speed = worker.pace.speed();
}

void LeaseTable::RunAgain(absl::Duration now) {
  next_review_ = now + kReviewInterval;
  // Idle workers are ranked once, and only if one is needed. The fastest is at the back.
  std::vector<std::pair<double, PeerId>> helpers;
  auto fastest_idle = [&] {
    if (helpers.empty()) {
      for (const PeerId id : idle_) helpers.emplace_back(SpeedOf(id), id);
      std::ranges::sort(helpers);
    }
    return helpers.back().second;
  };
  for (Round& round : rounds_) {
    for (auto entry = round.pieces.lower_bound(round.taken); entry != round.pieces.end(); ++entry) {
      Piece& piece = entry->second;
      if (piece.tally) continue;
      if (piece.holders > 0) {
        // Speeds are those of training, so an evaluation would often look overdue.
        if (round.whole.kind == LeaseKind::kEvaluate && round.leased < round.whole.total) continue;
        if (now - piece.given_at < round.patience * piece.holders) continue;
        const double speed = piece.speed > 0 ? piece.speed : SpeedOf(fastest_idle());
        const absl::Duration expected =
            speed > 0 ? absl::Seconds(piece.work / speed) + usual_overhead_ : kUnmeasuredLeaseTime;
        if (now - piece.given_at < (2 * expected + kPatience) * piece.holders) continue;
      }
      Give(fastest_idle(), piece, /*probe=*/false, now);
      helpers.pop_back();
      if (idle_.empty()) return;
    }
  }
}

LeaseTable::Ranking LeaseTable::Rank(const Round& round, absl::Duration now) {
  // Only workers count that are not busy with a lease that nobody needs.
  auto serving = [this](const Worker& worker) {
    return !worker.lease || (!worker.probing && OpenPiece(*worker.lease) != nullptr);
  };
  double fastest = 0;
  for (const auto& [id, worker] : workers_) {
    if (serving(worker)) fastest = std::max(fastest, worker.pace.speed());
  }
  // Once some have been measured, a newcomer warms up on a probe. Until it has been measured
  // itself, it is taken to be as fast as the fastest.
  const bool trains = round.whole.kind == LeaseKind::kTrain;
  Ranking ranking{.measured = fastest > 0};
  std::vector<double> speeds;
  for (const auto& [id, worker] : workers_) {
    if (!serving(worker) || (trains && fastest > 0 && !worker.pace.warm())) continue;
    speeds.push_back(worker.pace.speed() > 0 ? worker.pace.speed() : fastest > 0 ? fastest : 1);
    if (!worker.lease) ranking.idle.emplace_back(speeds.back(), id);
    if (worker.lease && IsSyncStep(round) && ranking.measured) {
      ranking.busy.push_back({speeds.back(), BusySeconds(worker, speeds.back(), now)});
    }
  }
  ranking.total_speed = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  const double slowest = ranking.slowest_useful = SlowestUsefulSpeed(std::move(speeds));
  std::erase_if(ranking.idle, [slowest](const auto& entry) { return entry.first < slowest; });
  std::erase_if(ranking.busy, [slowest](const Taker& taker) { return taker.speed < slowest; });
  std::ranges::sort(ranking.idle);
  return ranking;
}

int64_t LeaseTable::UnitsToCut(const Round& round, Ranking& ranking) const {
  const int64_t grain = options_.grain;
  const int64_t units = (round.whole.total - round.leased + grain - 1) / grain;
  auto& idle = ranking.idle;
  if (round.whole.kind == LeaseKind::kEvaluate && round.leased > 0) {
    // No speed tells when the busy workers will be back, so the idle take only their own parts.
    double parts = 0;
    for (const auto& [speed, id] : idle) parts += static_cast<double>(units) * speed;
    const auto own = static_cast<int64_t>(std::ceil(parts / ranking.total_speed));
    return std::min(units, std::max(own, round.largest_lease / grain / kSmallestLastLeaseDivisor));
  }
  if (round.whole.kind != LeaseKind::kTrain || IsSyncStep(round)) return units;
  // Busy workers will come back for their parts of this step, so the idle take only their own.
  // Whole steps would mean fewer pushes, but as many steps of staleness as there are workers.
  const double parts_per_speed =
      static_cast<double>(round.whole.total) / static_cast<double>(grain) / ranking.total_speed;
  double parts = 0;
  auto first = idle.end();
  while (first != idle.begin() && parts < static_cast<double>(units)) {
    parts += (--first)->first * parts_per_speed;
  }
  idle.erase(idle.begin(), first);
  // A sliver would cost a whole pull and push of its own.
  return parts < 0.75 * static_cast<double>(units) ? static_cast<int64_t>(std::ceil(parts)) : units;
}

void LeaseTable::Cut(Round& round, absl::Duration now) {
  Ranking ranking = Rank(round, now);
  if (ranking.idle.empty()) return;
  const int64_t units = UnitsToCut(round, ranking);
  const int64_t grain = options_.grain;
  const int64_t most_units = std::max<int64_t>(1, round.largest_lease / grain);
  // With several steps open, or late in a step, a worker that was merely not needed here is soon
  // needed for the next.
  const bool probes_all = IsSyncStep(round) && round.leased == 0;
  Piece* smallest = nullptr;
  for (size_t i = 0; int64_t share : Divide(round, units, ranking)) {
    const auto [speed, id] = ranking.idle[i++];
    if (share == 0) continue;
    if (IsSyncStep(round) && ranking.measured) {
      const int64_t turns =
          turns_.Count(static_cast<double>(share * grain) / speed, workers(), usual_overhead_, now);
      round.in_turns |= turns > 1 && share > 1;
      share = (share + turns - 1) / turns;
    }
    Piece& piece = round.pieces[round.leased];
    piece.lease = round.whole;
    piece.lease.begin = round.leased;
    piece.lease.end = round.leased =
        std::min(round.leased + std::min(share, most_units) * grain, round.whole.total);
    piece.work = WorkOf(round.costs, piece.lease.begin, piece.lease.end);
    Give(id, piece, /*probe=*/false, now);
    if (smallest == nullptr) smallest = &piece;
  }
  if (round.whole.kind != LeaseKind::kTrain || smallest == nullptr) return;
  for (const PeerId id : std::vector(idle_.begin(), idle_.end())) {
    Pace& pace = workers_[id].pace;
    const bool left_out =
        ranking.measured && (!pace.warm() || pace.speed() < ranking.slowest_useful);
    if ((left_out || probes_all) && pace.TakeProbe(now)) Give(id, *smallest, /*probe=*/true, now);
  }
}

std::vector<int64_t> LeaseTable::Divide(const Round& round, int64_t units,
                                        const Ranking& ranking) const {
  std::vector<double> speeds;
  speeds.reserve(ranking.idle.size());
  for (const auto& [speed, id] : ranking.idle) speeds.push_back(speed);
  const int64_t grain = options_.grain;
  std::vector<int64_t> shares = Shares(units, speeds);
  std::vector<double> sums;  // The costs of the first unit, the first two, and so on.
  if (!round.costs.empty()) {
    sums.resize(units);
    for (int64_t begin = round.leased; double& cost : sums) {
      cost = WorkOf(round.costs, begin, begin + grain);
      begin += grain;
    }
    BalanceShares(sums, speeds, shares);
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
  }
  if (!IsSyncStep(round) || !ranking.measured) return shares;

  const std::vector<Taker>& busy = ranking.busy;
  const auto work_before = [&](int64_t count) {
    if (!sums.empty()) return count == 0 ? 0 : sums[count - 1];
    return static_cast<double>(std::min(count * grain, round.whole.total - round.leased));
  };
  std::vector<Taker> takers;
  takers.reserve(speeds.size() + busy.size());
  for (const double speed : speeds) takers.push_back({speed});
  const double seconds = SecondsUntilDone(shares, takers, work_before);
  const double to_beat = seconds - std::max(kLeastRelativeGain * seconds, kLeastGainSeconds);
  const double idle_speed = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  if (busy.empty() && work_before(units) / idle_speed >= to_beat) return shares;
  takers.insert(takers.end(), busy.begin(), busy.end());
  std::vector<int64_t> soonest = SoonestShares(units, takers, work_before);
  if (SecondsUntilDone(soonest, takers, work_before) >= to_beat) return shares;
  soonest.resize(speeds.size());
  return soonest;
}

// A worker that is late is taken to need as long again, so that no work waits for it for ever.
double LeaseTable::BusySeconds(const Worker& worker, double speed, absl::Duration now) const {
  return std::abs(worker.work / speed +
                  absl::ToDoubleSeconds(usual_overhead_ - (now - worker.given_at)));
}

std::vector<int64_t> LeaseTable::TurnBegins() const {
  std::vector<int64_t> begins;
  if (rounds_.empty()) return begins;
  const Round& round = rounds_.front();
  if (!round.in_turns || round.finished == round.whole.total) return begins;
  for (const auto& [begin, piece] : round.pieces) begins.push_back(begin);
  return begins;
}

std::optional<Lease> LeaseTable::LeaseOf(PeerId worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? std::nullopt : found->second.lease;
}

bool LeaseTable::Awaits(PeerId worker) const {
  const std::optional<Lease> lease = LeaseOf(worker);
  return lease && !rounds_.empty() && RoundOf(*lease) == &rounds_.front() &&
         !workers_.at(worker).probing && !rounds_.front().pieces.at(lease->begin).tally;
}

void LeaseTable::Finish(PeerId id, const LeaseResult& result, absl::Duration now) {
  if (LeaseOf(id) != result.lease) return;
  Worker& worker = workers_[id];
  worker.lease.reset();
  idle_.insert(id);
  ++results_;
  const absl::Duration turnaround = now - worker.given_at;
  if (worker.probing && !worker.pace.warm()) turns_.OnWorkerReady();
  worker.pace.Measure(result, worker.work, turnaround, usual_overhead_);

  Piece* piece = OpenPiece(result.lease);
  if (piece == nullptr) return;
  if (!worker.probing) --piece->holders;
  if (result.abandoned) return;
  piece->tally = result.tally;
  if (result.lease.kind == LeaseKind::kEvaluate) piece->scores = result.scores;
  auto& round = const_cast<Round&>(*RoundOf(result.lease));
  if (round.finished == 0) round.unused_tensors = result.unused_tensors;
  std::erase_if(round.unused_tensors, [&](int tensor) {
    return !std::ranges::binary_search(result.unused_tensors, tensor);
  });
  round.finished += result.lease.size();
  round.finishers.insert(id);
  round.ends_job |= result.ends_job;
  if (result.lease.kind != LeaseKind::kTrain) return;
  for (const auto& [name, mean] : result.scores.means) round.logged[name] += mean;
  NoteLengths(result);
  const absl::Duration overhead = std::clamp(turnaround - absl::Seconds(result.compute_seconds),
                                             absl::ZeroDuration(), turnaround);
  usual_overhead_ += (overhead - usual_overhead_) *
                     (usual_overhead_ == absl::ZeroDuration() ? 1 : kOverheadSmoothing);
}

void LeaseTable::NoteLengths(const LeaseResult& result) {
  const Lease& lease = result.lease;
  if (result.coming_lengths.empty() || std::ssize(result.coming_lengths) > lease.size()) return;
  std::vector<uint16_t>& lengths = coming_lengths_[lease.step + options_.open_steps];
  lengths.resize(lease.total);
  std::ranges::copy(result.coming_lengths, lengths.begin() + lease.begin);
}

std::optional<LeaseResult> LeaseTable::TakeNextScores() {
  if (rounds_.empty() || rounds_.front().whole.kind != LeaseKind::kEvaluate) return std::nullopt;
  Round& round = rounds_.front();
  const auto next = round.pieces.find(round.taken);
  if (next == round.pieces.end() || !next->second.tally) return std::nullopt;
  Piece& piece = next->second;
  round.taken = piece.lease.end;
  return LeaseResult{.lease = piece.lease, .scores = std::exchange(piece.scores, {})};
}

std::optional<LeaseTable::FinishedRound> LeaseTable::Finished() const {
  if (rounds_.empty() || rounds_.front().finished < rounds_.front().whole.total) {
    return std::nullopt;
  }
  const Round& round = rounds_.front();
  FinishedRound finished{
      round.whole,    {},          static_cast<int>(round.finishers.size()), round.unused_tensors,
      round.ends_job, round.logged};
  for (const auto& [begin, piece] : round.pieces) finished.tally += *piece.tally;
  return finished;
}

}  // namespace shoal::ps
