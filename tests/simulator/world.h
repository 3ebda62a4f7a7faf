#ifndef TESTS_SIMULATOR_WORLD_H_
#define TESTS_SIMULATOR_WORLD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "tests/simulator/random.h"

namespace shoal::simulator {

// How often each thing happened. The names are literals.
using Counts = std::map<std::string_view, int64_t>;

// What all parts of one simulation share: the clock, the future, chance and the verdict.
class World {
 public:
  // `trace` may be null.
  World(uint64_t seed, std::ostream* trace) : random_(seed), trace_(trace) {}

  absl::Duration now() const { return now_; }
  Random& random() { return random_; }

  // Events of one instant run in the order in which they were scheduled.
  void After(absl::Duration delay, std::function<void()> action);
  // Jumps to the next event, of which there must be one, and runs it.
  void RunNext();

  // Only the first failure counts.
  void Fail(std::string_view what);
  const std::string& failure() const { return failure_; }

  void Count(std::string_view what);
  const Counts& counts() const { return counts_; }

  bool tracing() const { return trace_ != nullptr; }
  void Trace(std::string_view line);

 private:
  struct Event {
    absl::Duration at;
    uint64_t order;
    size_t action;

    bool operator<(const Event& other) const {
      return at != other.at ? at > other.at : order > other.order;
    }
  };

  Random random_;
  std::ostream* trace_;
  absl::Duration now_;
  uint64_t scheduled_ = 0;
  std::vector<Event> events_;  // A heap, with the next one on top.
  std::vector<std::function<void()>> actions_;
  std::vector<size_t> free_actions_;
  std::string failure_;
  Counts counts_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_WORLD_H_
