#include "ps/shard/shard_ledger.h"

#include <algorithm>

namespace shoal::ps {

ShardLedger::ShardLedger(const Options& options)
    : options_(options),
      filled_(options.parts),
      empty_parts_(options.parts),
      version_(options.parts == 0 ? options.first_version : -1),
      first_held_part_(options.parts) {}

bool ShardLedger::Fill(int part) {
  if (filled_[part]) return false;
  filled_[part] = true;
  if (--empty_parts_ == 0) version_ = options_.first_version;
  return true;
}

std::optional<ShardLedger::Arrival> ShardLedger::Absorb(int sum, const Lease& lease,
                                                        int64_t read_version) {
  if (lease.step <= version_) return std::nullopt;
  Step& step = open_steps_[lease.step];
  step.sums.resize(options_.sums);
  Sum& entry = step.sums[sum];
  if (entry.complete || entry.samples + lease.size() > lease.total) return std::nullopt;
  if (!entry.leases.insert(lease.begin).second) return std::nullopt;
  entry.samples += lease.size();
  entry.complete = entry.samples == lease.total;
  if (entry.complete) ++step.complete_sums;
  step.oldest_read = std::min(step.oldest_read, read_version);
  return Arrival{.first = entry.leases.size() == 1, .last = entry.complete};
}

bool ShardLedger::summed() const {
  if (options_.sums == 0) return version_ >= 0;
  const auto next = open_steps_.find(version_ + 1);
  return next != open_steps_.end() && next->second.complete_sums == options_.sums;
}

int64_t ShardLedger::oldest_read() const {
  return options_.sums == 0 ? version_ : open_steps_.at(version_ + 1).oldest_read;
}

bool ShardLedger::Commit(int64_t step) {
  if (step != version_ + 1 || !summed()) return false;
  open_steps_.erase(++version_);
  return true;
}

bool ShardLedger::SetHold(std::optional<int64_t> version, int first_part) {
  if (version && version == held_version_) {
    first_held_part_ = std::max(first_held_part_, first_part);
    return false;
  }
  const bool begins = version_ >= 0 && version == version_;
  held_version_ = begins ? version : std::nullopt;
  first_held_part_ = begins ? first_part : options_.parts;
  return begins;
}

}  // namespace shoal::ps
