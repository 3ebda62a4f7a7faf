#ifndef TESTS_SIMULATOR_REFERENCE_TABLES_H_
#define TESTS_SIMULATOR_REFERENCE_TABLES_H_

#include <cstdint>
#include <map>
#include <vector>

#include "common/config/config.h"
#include "common/optimizer/optimizer.h"
#include "common/protocol/messages.h"
#include "common/tables/row_forms.h"
#include "tests/simulator/row_maps.h"
#include "tests/simulator/toy_tables.h"

namespace shoal::simulator {

// One version of all tables, kept in the plainest way. It shares only the optimizer's arithmetic
// with the servers, and none of their storage, admission or expiry.
class ReferenceTables {
 public:
  // What the commit that led to this version did.
  struct Changes {
    int admitted_rows = 0;  // Only those that had been candidates.
    int expired_rows = 0;
    int expired_candidates = 0;
  };

  // Starts with the given rows. `tables` must outlive the object and its copies.
  ReferenceTables(const Config& config, const ToyTables& tables);

  std::vector<float> Read(const RowKey& key) const;
  void Apply(const Optimizer& optimizer, const Commit& commit, const RowGradients& sum);
  const Changes& changes() const { return changes_; }

  // A bucket, counted from 0, in StateForm and in WeightsForm.
  const Payload& State(int bucket) const;
  Payload Weights(int bucket) const;

 private:
  struct Row {
    std::vector<float> floats;  // The values, and then the optimizer's state.
    int32_t last_step = 0;
  };

  const TableSpec& SpecOf(const RowKey& key) const { return tables_->specs()[key.table]; }
  Row NewRow(const RowKey& key, std::vector<float> values) const;
  // Counts the uses of an id that has no row, and returns whether it now gets one.
  bool Admits(const RowKey& key, int64_t uses, int32_t step);
  void Update(const RowPlan& plan, int32_t step, const RowGradients& sum);
  void Expire(int64_t version);

  const ToyTables* tables_;
  TableOptimizer optimizer_;
  std::map<RowKey, Row> rows_;
  std::map<RowKey, CandidateRecord> candidates_;
  Changes changes_;
  mutable std::map<int, Payload> states_;  // The results of State, which every copy is held to.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_REFERENCE_TABLES_H_
