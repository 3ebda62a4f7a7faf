#ifndef TESTS_SIMULATOR_TOY_TABLES_H_
#define TESTS_SIMULATOR_TOY_TABLES_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/tables/initial_rows.h"
#include "tests/simulator/row_maps.h"
#include "tests/simulator/scenario.h"

namespace shoal::simulator {

// What ToyModel does with its tables. A sample looks up a few of each table's few ids, so that rows
// are shared, counted, left alone for some steps and met again.
class ToyTables {
 public:
  // `scenario` must outlive the object.
  explicit ToyTables(const Scenario& scenario);

  const std::vector<TableSpec>& specs() const { return scenario_.tables; }
  bool trained() const;
  int BucketOfRow(const RowKey& key) const;

  // The rows that the first worker pushes, and those of one bucket in WeightsForm.
  const RowValues& given_rows() const { return given_rows_; }
  Payload GivenBucket(int bucket) const;
  // The values of a row that is not stored.
  std::vector<float> InitialRow(const RowKey& key) const;

  // The rows that a sample reads in a step, or in an evaluation if that is 0. A row may come twice.
  std::vector<RowKey> Lookups(int64_t step, int64_t sample) const;
  // The trained tables that none of the samples reads, rising.
  std::vector<int> Unused(int64_t step, absl::Span<const int64_t> samples) const;

  // Adds the gradient of a sample's lookups. Its first column and its counts depend on the sample
  // alone, so a sum tells what went into it. The other columns follow from `hash`.
  void AddGradient(int64_t sample, absl::Span<const RowKey> lookups, uint64_t hash,
                   RowGradients& sum) const;

 private:
  int64_t PickId(int table, uint64_t hash) const;

  const Scenario& scenario_;
  std::vector<InitialRows> initial_;
  RowValues given_rows_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_TABLES_H_
