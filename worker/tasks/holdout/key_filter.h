#ifndef WORKER_TASKS_HOLDOUT_KEY_FILTER_H_
#define WORKER_TASKS_HOLDOUT_KEY_FILTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/types/span.h"

namespace shoal::holdout {

// A Bloom filter: a set of keys that cannot be listed. It never misses one of its keys, and takes
// another key for one of them at FalseMatchRate().
class KeyFilter {
 public:
  static constexpr int64_t kMinBytes = 64;
  static constexpr int64_t kMaxBytes = 2 << 20;

  // Takes 3 to 6 bytes a key, within the two limits above.
  static KeyFilter Of(absl::Span<const uint64_t> keys);

  // Returns nothing unless the two could be the bits() and probes() of a filter.
  static std::optional<KeyFilter> FromParts(std::string bits, int64_t probes);

  const std::string& bits() const { return bits_; }
  int probes() const { return probes_; }

  bool Contains(uint64_t key) const;
  double FalseMatchRate() const;

  // Keeps every key in half the bytes, at a higher FalseMatchRate. The size must exceed kMinBytes.
  void Halve();

 private:
  KeyFilter(std::string bits, int probes) : bits_(std::move(bits)), probes_(probes) {}

  uint64_t BitOf(uint64_t key, int probe) const;

  std::string bits_;  // The filter's size is a power of two.
  int probes_;        // How many bits each key sets.
};

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_KEY_FILTER_H_
