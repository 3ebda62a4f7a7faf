#ifndef PS_TABLE_TABLE_STORE_H_
#define PS_TABLE_TABLE_STORE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "common/base/exact_sum.h"
#include "common/optimizer/row_plan.h"
#include "common/protocol/messages.h"
#include "ps/table/step_rows.h"
#include "ps/table/stored_table.h"
#include "ps/table/table_memory.h"

namespace shoal::ps {

// The memory and the arithmetic of the tables in one copy of a shard: rows, candidates, and the
// sums of the open steps. Payloads may hold anything, and one that is refused changes nothing. The
// owner keeps the ledger, and so knows which calls are due. A bucket is named by its index in the
// shard. Not thread-safe. After std::bad_alloc the store can only be destroyed.
class TableStore {
 public:
  // The shard holds, of the model's `buckets`, `first_bucket` and every `shards`th after it.
  struct Placement {
    int buckets = 1;
    int first_bucket = 0;
    int shards = 1;
    bool fixed_point = false;  // Gradients arrive in fixed point.
    int64_t version = 0;       // The version with which the buckets are filled.
  };

  TableStore(TableStoreSpec spec, const Placement& placement);
  TableStore(const TableStore&) = delete;
  TableStore& operator=(const TableStore&) = delete;

  int buckets() const { return share_.size(); }
  // Whether any table takes gradients.
  bool trains() const;

  // Each fills a bucket that has not been filled, or returns false. Initial rows are in
  // WeightsForm, and state in StateForm.
  bool FillWithInitialRows(int bucket, const Payload& rows);
  bool FillWithState(int bucket, const Payload& state);

  // Answers a request in IdsForm. Returns nothing if it has an id that is not of its table and this
  // shard, or if the answer would be larger than kMaxRowsBytes.
  std::optional<Payload> ReadRows(const Payload& ids) const;
  // Returns a bucket's stored rows in WeightsForm.
  Payload ReadWeights(int bucket) const;
  // Returns a bucket in StateForm. `version` is the current one, or one in which it is held. With a
  // `base_step`, it may leave out the records that have not changed since: see WithChanges.
  Payload ReadState(int bucket, int64_t version, int64_t base_step = 0) const;

  std::optional<CheckedRows> Check(const Payload& gradient) const {
    return CheckedRows::Check(gradient, fixed_point_, spec_, share_);
  }
  // `last` completes the step's sum, which SquaredNorms, ReadSum and Commit need.
  void Add(int64_t step, const CheckedRows& rows, bool last);
  ExactSum SquaredNorms(int64_t step) const { return sums_.at(step)->SquaredNorms(); }
  // Returns the sum in GradientsForm, as floats.
  Payload ReadSum(int64_t step) const { return sums_.at(step)->Write(buffers_); }
  void DiscardSums() { sums_.clear(); }

  // Moves on to the next version, by that step's sum if any table trains.
  void Commit(const RowPlan& plan);

  // Holds the current version, in place of any that was held before.
  void BeginHold();
  // Stops holding the buckets below `end`. The hold ends once that is all of them.
  void ReleaseHeld(int end);

  // Notes which records change after the current version, until those are most of them.
  void BeginNotingChanges();
  // The version after which all changes have been noted, or 0.
  int64_t changes_known_since() const { return changes_known_since_; }

  // These two take time in proportion to the number of tables.
  std::vector<TableUsage> Usage() const;
  TableMemory Memory() const;

 private:
  std::optional<RowBlock> Parse(int bucket, const Payload& payload, const RowForm& form) const;
  void Fill(int bucket, const RowBlock& block);
  Payload Write(int bucket, int64_t version, const RowForm& form, bool only_changed) const;
  void EndNotingChanges();
  bool HasMostlyChanged() const;
  void EndStep(const StepRows* sum);
  void KeepForReuse(std::unique_ptr<StepRows> sum);

  TableStoreSpec spec_;
  BucketShare share_;
  bool fixed_point_;
  int64_t version_;
  RowForm state_form_;
  int filled_buckets_ = 0;

  RecordMemory memory_;
  // A hold has memory of its own, which goes back to the system when the hold ends.
  std::optional<RecordMemory> hold_memory_;
  std::optional<RecordMemory> changes_memory_;
  int64_t changes_known_since_ = 0;
  std::deque<StoredTable> tables_;
  std::vector<TableSection*> sections_;  // The tables' sections, in the order of StateForm.

  mutable PayloadBuffers buffers_;
  std::map<int64_t, std::unique_ptr<StepRows>> sums_;  // The key is the step.
  std::vector<std::unique_ptr<StepRows>> spare_sums_;
  int64_t recent_work_ = 0;  // The work of the largest step, which fades with each later one.
};

}  // namespace shoal::ps

#endif  // PS_TABLE_TABLE_STORE_H_
