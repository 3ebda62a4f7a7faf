#ifndef WORKER_TABLES_LEASE_ROWS_H_
#define WORKER_TABLES_LEASE_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/limits.h"
#include "common/protocol/payload.h"
#include "worker/tables/high_water_mark.h"
#include "worker/tables/lookup.h"
#include "worker/tables/reused_block.h"
#include "worker/tables/row_slots.h"
#include "worker/tables/row_sums.h"

namespace shoal::worker {

// The rows that one lease has pulled, and the gradients that it has summed for them. Rows are read
// in place, in the shards' answers. One object serves lease after lease, and keeps its buffers:
//
//   rows.Begin(shards, limit);
//   for each micro-batch: LookUp and AddGradient as often as needed, then EndBatch;
//   push rows.Gradients(); rows.End();
//
// Not thread-safe.
class LeaseRows {
 public:
  struct Options {
    ChunkRange buckets = {0, 1};  // The buckets' numbers: see ChunkLayout::buckets.
    bool fixed_point = false;
    int64_t message_bytes = kMaxRowsBytes;
    // How much may stay, in case it is looked up again, of what was pulled without `keep`.
    int64_t spare_bytes = int64_t{64} << 20;
  };
  struct Request {
    Lookup lookup;
    float* out;  // [lookup.outputs(), width]
  };
  // Takes each shard's row block in IdsForm, and returns each shard's PulledRows::values.
  using Pull =
      absl::FunctionRef<absl::StatusOr<std::vector<Payload>>(const std::vector<Payload>& ids)>;

  // `tables` must outlive the object.
  LeaseRows(absl::Span<const TableSpec> tables, const Options& options);

  // `fixed_point_limit` is the FixedPointLimit of the lease's step.
  void Begin(int shards, float fixed_point_limit);
  // Forgets the lease's rows and sums.
  void End();

  // Fills every `out`, and calls `pull` at most once, for the rows that the lease does not have.
  // With `keep` it returns a handle for each request, whose arrays must then stay as they are until
  // its last backward pass. A failure, which is that of `pull` or an InvalidArgument, changes
  // nothing.
  absl::StatusOr<std::vector<int64_t>> LookUp(absl::Span<const Request> requests, bool keep,
                                              Pull pull);

  // Whether `handle` is of the micro-batch at hand, as the next two methods require.
  bool Has(int64_t handle) const;
  // Adds the gradient of a lookup's rows to the sums, unless its table is frozen.
  void AddGradient(int64_t handle, const OutputGradient& gradient);
  // Sets the gradient of Lookup::weights: see LookupWeightsBackward.
  void WriteWeightsGradient(int64_t handle, const OutputGradient& gradient, float* out);
  void EndBatch();

  // Whether a micro-batch's sum did not fit in fixed point.
  bool overflowed() const { return overflowed_; }
  // The tables that are not frozen and that no backward pass has reached, rising.
  std::vector<int> UnusedTables() const;
  // Ends the micro-batch, and returns each shard's row block in GradientsForm. Fails with an
  // InvalidArgument if one is too large.
  absl::StatusOr<std::vector<Payload>> Gradients();

 private:
  struct Table {
    Table(const TableSpec& spec, bool fixed_point) : slots(spec), sums(spec, fixed_point) {}

    RowSlots slots;
    RowSums sums;
    int32_t pulled = 0;  // The slots before this one have their rows.
    int32_t kept = 0;    // The slots before this one stay until the lease ends.
    HighWaterMark mark;
  };
  struct KeptLookup {
    Lookup lookup;
    size_t first_slot;  // The index in lookup_slots_ of the slot of the lookup's first id.
  };
  using Counts = std::vector<std::vector<int64_t>>;  // Numbers of ids, by shard and table.

  int ShardOf(int64_t id) const;
  absl::Status AssignSlots(absl::Span<const Request> requests);
  // Gives the new slots their rows, and returns the bytes that those take.
  absl::StatusOr<int64_t> PullNewRows(Pull pull);
  void KeepRows();
  void DropSpareRows();
  SlottedLookup Slotted(const Lookup& lookup, size_t first_slot) const;

  absl::Span<const TableSpec> specs_;
  Options options_;
  std::vector<Table> tables_;
  int shards_ = 0;
  std::vector<int> shard_of_bucket_;
  float fixed_point_limit_ = 0;
  bool overflowed_ = false;
  std::vector<ReusedBlock> push_blocks_;  // Each shard has one block.

  std::vector<Payload> answers_;
  size_t kept_answers_ = 0;
  // The bytes that were pulled without `keep` and are still here, and those of them that a later
  // lookup with `keep` has made stay.
  int64_t spare_bytes_ = 0;
  int64_t kept_spare_bytes_ = 0;

  std::vector<KeptLookup> lookups_;
  int64_t first_handle_ = 0;  // The handle of lookups_[0]. No handle is given twice.
  std::vector<int32_t> lookup_slots_;
  HighWaterMark lookup_slots_mark_;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_LEASE_ROWS_H_
