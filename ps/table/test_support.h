#ifndef PS_TABLE_TEST_SUPPORT_H_
#define PS_TABLE_TEST_SUPPORT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/base/exact_sum.h"
#include "common/optimizer/row_plan.h"
#include "common/protocol/messages.h"
#include "common/tables/row_block.h"
#include "ps/table/table_store_spec.h"

namespace shoal::ps {

// The ids of one section of a row block, each with the bytes of its record.
using SectionEntries = std::vector<std::pair<int64_t, std::string>>;

Payload BlockOf(const RowForm& form, const std::vector<SectionEntries>& sections);

template <typename Number>
std::string RecordOf(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

// The rules of tables, one row at a time in ordered maps, which forget at once what expires. A copy
// of it is a held version.
class PlainTables {
 public:
  struct Gradient {
    std::vector<float> values;
    int64_t count = 0;
  };
  using StepSum = std::vector<std::map<int64_t, Gradient>>;  // A map for each table.

  PlainTables(TableStoreSpec spec, int buckets);

  int64_t version() const { return version_; }
  void SetInitialRow(size_t table, int64_t id, std::vector<float> weights);
  void Commit(const StepSum& sum, const RowPlan& plan);

  std::vector<float> Read(size_t table, int64_t id) const;
  Payload Weights(int bucket) const;
  Payload State(int bucket) const;
  // Leaves TableUsage::bytes at 0.
  TableUsage Usage(size_t table) const;

 private:
  struct Entry {
    std::vector<float> floats;  // Empty for a candidate.
    int32_t count = 0;
    int32_t last_step = 0;
  };

  TableStoreSpec spec_;
  int buckets_;
  int64_t version_ = 0;
  std::vector<std::map<int64_t, Entry>> entries_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_TEST_SUPPORT_H_
