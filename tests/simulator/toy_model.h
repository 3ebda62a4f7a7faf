#ifndef TESTS_SIMULATOR_TOY_MODEL_H_
#define TESTS_SIMULATOR_TOY_MODEL_H_

#include <algorithm>
#include <cstdint>
#include <set>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "common/protocol/step_plan.h"
#include "tests/simulator/row_maps.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/toy_tables.h"

namespace shoal::simulator {

// A model whose loss and gradient are hashes of the sample and of every bit of the weights and
// rows read. Its sums are exact, so they are the same in any order.
class ToyModel {
 public:
  // The first elements of each trained chunk's gradient count samples: sample s adds 1 to element
  // s % kCounters. So a sum tells what went into it.
  static constexpr int kCounters = 32;

  struct Result {
    Tally tally;
    // An evaluation gives the number of each row, and a line for it. A script's training logs the
    // mean "sample" of its samples' numbers, and for some samples a mean that follows the weights.
    Scores scores;
    std::vector<float> values;         // The gradient's sum, or the initial weights.
    std::vector<int64_t> fixed_point;  // What a deterministic job pushes in place of the gradient.
    RowGradients rows;
  };

  // `scenario` must outlive the model.
  explicit ToyModel(const Scenario& scenario);

  const Manifest& manifest() const { return manifest_; }
  const StepPlan& plan() const { return plan_; }
  const ChunkLayout& layout() const { return layout_; }
  const ToyTables& tables() const { return tables_; }
  int ShardOfRow(const RowKey& key, int shards) const {
    return ChunkLayout::ShardOf(layout_.buckets().begin + tables_.BucketOfRow(key), shards);
  }

  std::vector<float> InitialWeights() const;
  std::set<RowKey> RowsRead(const Lease& lease) const;
  // `rows` must have all of RowsRead.
  Result Compute(const Lease& lease, absl::Span<const float> weights, const RowValues& rows) const;
  // LeaseResult::unused_tensors for a training lease.
  std::vector<int> UnusedTables(const Lease& lease) const;
  // What no sample of the lease reads or trains.
  std::vector<FlatRange> Unused(const Lease& lease) const;

 private:
  // In a sparse scenario, what follows a chunk's counters is rows, of which a sample has one in
  // every kRowKinds.
  static constexpr int kRowSize = 8;
  static constexpr int kRowKinds = 4;

  bool Uses(int64_t sample, int64_t place_in_chunk) const;
  std::vector<FlatRange> Unused(absl::Span<const int64_t> samples) const;
  uint64_t DigestFor(int64_t sample, absl::Span<const float> weights) const;
  void AddGradient(int64_t sample, uint64_t hash, std::vector<int64_t>& sum) const;
  // Makes the result of a poisoned step not finite, given the gradient of its first sample's rows.
  void Poison(int64_t step, const RowGradients& first_rows, Result& result) const;

  const Scenario& scenario_;
  Manifest manifest_;
  StepPlan plan_;
  ChunkLayout layout_;
  ToyTables tables_;
};

inline void ZeroRanges(absl::Span<const FlatRange> ranges, std::vector<float>& values) {
  for (const FlatRange& range : ranges) {
    std::fill(values.begin() + range.begin, values.begin() + range.end, 0);
  }
}

inline bool SameBits(absl::Span<const float> a, absl::Span<const float> b) {
  return BytesOf(a) == BytesOf(b);
}

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_MODEL_H_
