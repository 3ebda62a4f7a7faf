#ifndef TESTS_SIMULATOR_REPEAT_CHECKER_H_
#define TESTS_SIMULATOR_REPEAT_CHECKER_H_

#include <set>
#include <string>
#include <tuple>

#include "common/protocol/messages.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Checks a run in which nothing is lost. Fails the world if a payload, an offer or an evaluation's
// result is sent twice, or if a chunk is asked for again while its answer is still to come.
class RepeatChecker {
 public:
  explicit RepeatChecker(World& world) : world_(world) {}

  void OnSent(const Message& message);
  void OnArrived(const Message& message);

 private:
  // In which term who asks, whom, for which chunk, and whether for its whole state.
  using Request = std::tuple<uint64_t, PeerId, PeerId, int, bool>;

  World& world_;
  std::set<Request> unanswered_;
  std::set<std::string> sent_;  // Descriptions of the messages that are never needed twice.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_REPEAT_CHECKER_H_
