#ifndef TESTS_SIMULATOR_LEDGER_H_
#define TESTS_SIMULATOR_LEDGER_H_

#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "common/protocol/messages.h"
#include "tests/simulator/toy_model.h"

namespace shoal::simulator {

// What each step's gradient must be, going by the pushes that shards have acknowledged: for each
// chunk and for each shard's rows, the sum of the first push of each lease.
class Ledger {
 public:
  struct Step {
    std::vector<double> sum;  // Exact, in fixed point too.
    RowGradients rows;
    int64_t oldest_read = std::numeric_limits<int64_t>::max();
    std::set<std::pair<int, int64_t>> absorbed;  // Chunk and first sample.
  };

  Ledger(const ToyModel& model, bool fixed_point) : model_(model), fixed_point_(fixed_point) {}

  void Add(const Push& push);
  void Add(const PushRows& push);

  // The flat space, rounded as a shard rounds it.
  std::vector<float> Sum(uint64_t term, int64_t step) { return Rounded(Entry(term, step).sum); }
  const RowGradients& RowSum(uint64_t term, int64_t step) { return Entry(term, step).rows; }
  int64_t OldestRead(uint64_t term, int64_t step) { return Entry(term, step).oldest_read; }

 private:
  static std::vector<float> Rounded(const std::vector<double>& sum) {
    return {sum.begin(), sum.end()};
  }
  Step& Entry(uint64_t term, int64_t step);

  const ToyModel& model_;
  bool fixed_point_;
  std::map<std::pair<uint64_t, int64_t>, Step> steps_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_LEDGER_H_
