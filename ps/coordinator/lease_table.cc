#include "ps/coordinator/lease_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"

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

bool SameRound(const Lease& a, const Lease& b) { return a.kind == b.kind && a.step == b.step; }

}  // namespace

void LeaseTable::AddWorker(PeerId worker, bool warm) {
  if (places_.try_emplace(worker, workers_.size()).second) {
    workers_.push_back({worker, Pace(warm)});
    ++idle_;
  }
  if (warm) turns_.OnWorkerReady();
}

std::optional<LeaseTable::Suspect> LeaseTable::RemoveWorker(PeerId id, bool failed) {
  if (!Has(id)) return std::nullopt;
  Worker& worker = At(id);
  std::optional<Suspect> suspect;
  if (Round* round = RoundThatNeeds(worker)) {
    Piece& piece = round->pieces[worker.piece];
    if (failed) suspect = {piece.lease, ++piece.failures};
    next_review_ = absl::ZeroDuration();
  }
  if (worker.lease) TakeBack(worker);
  --idle_;
  places_.at(workers_.back().id) = places_.at(id);
  worker = workers_.back();
  workers_.pop_back();
  places_.erase(id);
  return suspect;
}

void LeaseTable::Open(const Lease& whole, int64_t largest_lease, absl::Duration patience) {
  rounds_.push_back({whole, largest_lease, patience});
  opened_ = true;
  if (whole.kind != LeaseKind::kTrain) return;
  if (auto told = coming_lengths_.extract(whole.step)) {
    rounds_.back().costs = CostsOf(std::move(told.mapped()), whole.total);
  }
}

void LeaseTable::CloseOldest() {
  for (Piece& piece : rounds_.front().pieces) ReleaseHolders(piece);
  rounds_.pop_front();
}

void LeaseTable::Clear() {
  rounds_.clear();
  coming_lengths_.clear();
  for (Worker& worker : workers_) {
    if (worker.lease) TakeBack(worker);
  }
}

LeaseTable::Round* LeaseTable::RoundThatNeeds(const Worker& worker) {
  if (!worker.lease) return nullptr;
  const auto round = std::ranges::find_if(
      rounds_, [&](const Round& open) { return SameRound(open.whole, *worker.lease); });
  return round == rounds_.end() || round->pieces[worker.piece].tally ? nullptr : &*round;
}

std::vector<PeerId> LeaseTable::Assign(absl::Duration now) {
  if (!opened_ && now < next_review_ && (results_ + 1) * kWorkersPerResult < workers()) return {};
  opened_ = false;
  results_ = 0;
  // Leases are run again before new ones are cut, since the oldest step holds up all others.
  if (idle_ > 0 && (now >= next_review_ || options_.open_steps > 1)) RunAgain(now);
  for (Round& round : rounds_) {
    if (idle_ > 0 && round.leased < round.whole.total) Cut(round, now);
  }
  return std::exchange(given_, {});
}

void LeaseTable::Give(Worker& worker, Round& round, size_t place, bool probe, absl::Duration now) {
  Piece& piece = round.pieces[place];
  worker.lease = piece.lease;
  worker.piece = place;
  worker.given_at = now;
  worker.work = piece.work;
  worker.probing = probe;
  worker.needed = !probe;
  --idle_;
  given_.push_back(worker.id);
  if (probe) return;
  worker.pace.GotShare();
  piece.holders.push_back(worker.id);
  piece.given_at = now;
  piece.speed = worker.pace.speed();
  piece.review_at = now + absl::Seconds(piece.speed > 0 ? 2 * piece.work / piece.speed : 0);
  round.review_at = std::min(round.review_at, piece.review_at);
}

void LeaseTable::TakeBack(Worker& worker) {
  if (Round* round = worker.needed ? RoundThatNeeds(worker) : nullptr) {
    Piece& piece = round->pieces[worker.piece];
    piece.holders.erase(std::ranges::find(piece.holders, worker.id));
    if (piece.holders.empty()) round->review_at = piece.review_at = absl::ZeroDuration();
  }
  worker.lease.reset();
  worker.needed = false;
  ++idle_;
}

void LeaseTable::ReleaseHolders(Piece& piece) {
  for (const PeerId holder : piece.holders) At(holder).needed = false;
  piece.holders.clear();
}

void LeaseTable::RunAgain(absl::Duration now) {
  next_review_ = now + kReviewInterval;
  // Idle workers are ranked once, and only if one is needed. The fastest is at the back.
  std::vector<std::pair<double, PeerId>> helpers;
  auto fastest_idle = [&] {
    if (helpers.empty()) {
      for (const Worker& worker : workers_) {
        if (!worker.lease) helpers.emplace_back(worker.pace.speed(), worker.id);
      }
      std::ranges::sort(helpers);
    }
    return helpers.back().second;
  };
  auto is_overdue = [&](const Round& round, const Piece& piece) {
    if (now < piece.review_at) return false;
    // Speeds are those of training, so an evaluation would often look overdue.
    if (round.whole.kind == LeaseKind::kEvaluate && round.leased < round.whole.total) return false;
    const absl::Duration taken = now - piece.given_at;
    const int64_t holders = std::ssize(piece.holders);
    if (taken < round.patience * holders) return false;
    const double speed = piece.speed > 0 ? piece.speed : SpeedOf(fastest_idle());
    const absl::Duration expected =
        speed > 0 ? absl::Seconds(piece.work / speed) + usual_overhead_ : kUnmeasuredLeaseTime;
    return taken >= (2 * expected + kPatience) * holders;
  };
  for (Round& round : rounds_) {
    if (now < round.review_at) continue;
    absl::Duration soonest = absl::InfiniteDuration();
    for (size_t place = round.taken; place < round.pieces.size(); ++place) {
      const Piece& piece = round.pieces[place];
      if (piece.tally) continue;
      if (piece.holders.empty() || is_overdue(round, piece)) {
        Give(At(fastest_idle()), round, place, /*probe=*/false, now);
        helpers.pop_back();
        if (idle_ == 0) return;
      }
      soonest = std::min(soonest, piece.review_at);
    }
    round.review_at = soonest;
  }
}

LeaseTable::Ranking LeaseTable::Rank(const Round& round, absl::Duration now) const {
  // Only workers count that are not busy with a lease that nobody needs.
  auto serving = [](const Worker& worker) { return worker.needed || !worker.lease; };
  double fastest = 0;
  for (const Worker& worker : workers_) {
    if (serving(worker)) fastest = std::max(fastest, worker.pace.speed());
  }
  // Once some have been measured, a newcomer warms up on a probe. Until it has been measured
  // itself, it is taken to be as fast as the fastest.
  const bool trains = round.whole.kind == LeaseKind::kTrain;
  Ranking ranking{.measured = fastest > 0};
  std::vector<double> speeds;
  speeds.reserve(workers_.size());
  for (const Worker& worker : workers_) {
    if (!serving(worker) || (trains && fastest > 0 && !worker.pace.warm())) continue;
    speeds.push_back(worker.pace.speed() > 0 ? worker.pace.speed() : fastest > 0 ? fastest : 1);
    if (!worker.lease) ranking.idle.emplace_back(speeds.back(), worker.id);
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
  const size_t smallest = round.pieces.size();
  for (size_t i = 0; int64_t share : Divide(round, units, ranking)) {
    const auto [speed, id] = ranking.idle[i++];
    if (share == 0) continue;
    if (IsSyncStep(round) && ranking.measured) {
      const int64_t turns =
          turns_.Count(static_cast<double>(share * grain) / speed, workers(), usual_overhead_, now);
      round.in_turns |= turns > 1 && share > 1;
      share = (share + turns - 1) / turns;
    }
    Piece& piece = round.pieces.emplace_back();
    piece.lease = round.whole;
    piece.lease.begin = round.leased;
    piece.lease.end = round.leased =
        std::min(round.leased + std::min(share, most_units) * grain, round.whole.total);
    piece.work = WorkOf(round.costs, piece.lease.begin, piece.lease.end);
    Give(At(id), round, round.pieces.size() - 1, /*probe=*/false, now);
  }
  if (round.whole.kind != LeaseKind::kTrain || smallest == round.pieces.size() || idle_ == 0) {
    return;
  }
  for (Worker& worker : workers_) {
    if (worker.lease) continue;
    Pace& pace = worker.pace;
    const bool left_out =
        ranking.measured && (!pace.warm() || pace.speed() < ranking.slowest_useful);
    if ((left_out || probes_all) && pace.TakeProbe(now)) {
      Give(worker, round, smallest, /*probe=*/true, now);
    }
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
  for (const Piece& piece : round.pieces) begins.push_back(piece.lease.begin);
  return begins;
}

std::optional<Lease> LeaseTable::LeaseOf(PeerId worker) const {
  const auto place = places_.find(worker);
  return place == places_.end() ? std::nullopt : workers_[place->second].lease;
}

bool LeaseTable::Awaits(PeerId id) const {
  if (!Has(id)) return false;
  const Worker& worker = workers_[places_.at(id)];
  return worker.needed && SameRound(rounds_.front().whole, *worker.lease);
}

void LeaseTable::Finish(PeerId id, const LeaseResult& result, absl::Duration now) {
  if (LeaseOf(id) != result.lease) return;
  Worker& worker = At(id);
  Round* const counted_in = result.abandoned ? nullptr : RoundThatNeeds(worker);
  if (counted_in != nullptr) ReleaseHolders(counted_in->pieces[worker.piece]);
  TakeBack(worker);
  ++results_;
  const absl::Duration turnaround = now - worker.given_at;
  if (worker.probing && !worker.pace.warm()) turns_.OnWorkerReady();
  const absl::Duration overhead = std::clamp(turnaround - absl::Seconds(result.compute_seconds),
                                             absl::ZeroDuration(), turnaround);
  // Without this, the job's first result would count all its transfers as its worker's slowness.
  if (usual_overhead_ == absl::ZeroDuration() && counted_in != nullptr &&
      result.lease.kind == LeaseKind::kTrain) {
    usual_overhead_ = overhead;
  }
  worker.pace.Measure(result, worker.work, turnaround, usual_overhead_);
  if (counted_in == nullptr) return;

  Round& round = *counted_in;
  Piece& piece = round.pieces[worker.piece];
  piece.tally = result.tally;
  piece.finisher = id;
  if (result.lease.kind == LeaseKind::kEvaluate) round.scores[worker.piece] = result.scores;
  if (round.finished == 0) round.unused_tensors = result.unused_tensors;
  std::erase_if(round.unused_tensors, [&](int tensor) {
    return !std::ranges::binary_search(result.unused_tensors, tensor);
  });
  round.finished += result.lease.size();
  round.ends_job |= result.ends_job;
  if (result.lease.kind != LeaseKind::kTrain) return;
  for (const auto& [name, mean] : result.scores.means) round.logged[name] += mean;
  NoteLengths(result);
  usual_overhead_ += (overhead - usual_overhead_) * kOverheadSmoothing;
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
  auto next = round.scores.extract(round.taken);
  if (!next) return std::nullopt;
  return LeaseResult{.lease = round.pieces[round.taken++].lease,
                     .scores = std::move(next.mapped())};
}

std::optional<LeaseKind> LeaseTable::FinishedKind() const {
  if (rounds_.empty() || rounds_.front().finished < rounds_.front().whole.total) {
    return std::nullopt;
  }
  return rounds_.front().whole.kind;
}

std::optional<LeaseTable::FinishedRound> LeaseTable::Finished() const {
  if (!FinishedKind()) return std::nullopt;
  const Round& round = rounds_.front();
  Tally tally;
  absl::flat_hash_set<PeerId> finishers(round.pieces.size());
  for (const Piece& piece : round.pieces) {
    tally += *piece.tally;
    finishers.insert(piece.finisher);
  }
  return FinishedRound{round.whole,          tally,          static_cast<int>(finishers.size()),
                       round.unused_tensors, round.ends_job, round.logged};
}

}  // namespace shoal::ps
