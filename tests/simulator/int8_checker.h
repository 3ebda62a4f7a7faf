#ifndef TESTS_SIMULATOR_INT8_CHECKER_H_
#define TESTS_SIMULATOR_INT8_CHECKER_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/messages.h"
#include "tests/simulator/history.h"

namespace shoal::simulator {

// Fails the world unless all of a term's int8 answers for a version give the same weights, within
// their bound of the true ones, and every push of a sync lease is the same bytes.
class Int8Checker {
 public:
  // The references must outlive the object.
  Int8Checker(World& world, const Scenario& scenario, const ToyModel& model, const History& history)
      : world_(world), scenario_(scenario), model_(model), history_(history) {}

  void OnSent(const Message& message);

  // Returns the flat space that `lease` must read if it reads `version`.
  absl::Span<const float> WeightsFor(const Lease& lease, const Version& version) const;

 private:
  struct Rounded {
    std::vector<float> weights;  // These are the true ones until they have been sent.
    std::vector<bool> sent;
  };

  void OnAnswer(uint64_t term, const Weights& answer);
  void OnPush(const Push& push);
  float ErrorBound(int64_t version) const;

  World& world_;
  const Scenario& scenario_;
  const ToyModel& model_;
  const History& history_;
  std::map<std::pair<uint64_t, int64_t>, Rounded> rounded_;  // The key is the term and the version.
  // The bytes of each push, by term, step, first sample and chunk.
  std::map<std::tuple<uint64_t, int64_t, int64_t, int>, std::string> pushes_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_INT8_CHECKER_H_
