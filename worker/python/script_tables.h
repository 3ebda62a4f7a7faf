#ifndef WORKER_PYTHON_SCRIPT_TABLES_H_
#define WORKER_PYTHON_SCRIPT_TABLES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/tensors/parameters.h"
#include "worker/client/lease_loop.h"
#include "worker/python/requests.h"
#include "worker/tables/initial_row_file.h"
#include "worker/tables/lease_rows.h"
#include "worker/tables/row_arrays.h"

namespace shoal::python {

// A script's tables. During a lease their rows come from the servers. At any other time, also
// without a job, they come from the arrays that OpenRows names. One thread uses it at a time.
class ScriptTables {
 public:
  ScriptTables() = default;
  ScriptTables(const ScriptTables&) = delete;
  ScriptTables& operator=(const ScriptTables&) = delete;

  // The next five methods are the script's calls.

  // Fills the `out` of all `lookups`, after at most one round trip. With `keep`, in a lease, each
  // gets a handle for AddRowGradients; any other handle is -1. If the lease is `lost`, rows that
  // had not come are initial ones, so that the script can finish its batch. If they have not come
  // within `patience` seconds, the answer is only `waiting`, and the same request resumes the wait.
  Answer LookUp(const Json& request);
  // Runs the backward passes of lookups of this micro-batch. With `discard` it computes only the
  // gradients of their per-sample weights.
  Answer AddRowGradients(const Json& request);
  Answer EndBatch(const Json& request);
  // Until the next lease, lookups read the `initial` rows of `tables`, which the script keeps
  // alive.
  Answer OpenRows(const Json& request);
  // Moves all rows of `table`, which is one of CollectedTables, to `out`.
  Answer TakeCollected(const Json& request);

  // The rest is for ExternalWorker, and suits a model without tables too.

  // Takes the job's tables, and copies the rows that the offer's `tables` start from.
  absl::Status Prepare(const Config& config, const ParameterList& parameters, const Json& tables);
  // Returns a bucket's initial rows, as LeaseLoop::ReadInitialRows does.
  absl::StatusOr<Payload> InitialBucket(int bucket) const { return initial_rows_->Read(bucket); }

  // `loop` has just given a lease, and must last until EndLease.
  void BeginLease(worker::LeaseLoop& loop, float fixed_point_limit);
  // Gives a training lease its rows' gradients. Adds to `result` the tables that got none, and
  // makes its loss NaN if a gradient did not fit in fixed point.
  absl::Status FinishTraining(LeaseResult& result);
  void EndLease();
  // Pulls all rows of the tables that the offer marks with `collects`, unless the worker can read
  // them from the export. A LeaseLoop::CollectRows calls it.
  absl::Status Collect(worker::LeaseLoop& loop, bool sees_export);
  // The tables that the last Collect has pulled, rising.
  std::vector<int> CollectedTables() const;
  // Frees all that served the job, except for the collected rows.
  void EndJob();

 private:
  Answer LookUpInOpenRows(const Json& lookups) const;

  int64_t seed_ = 0;
  int first_table_ = 0;  // The number of table 0 where tensors and tables are numbered together.
  std::vector<TableSpec> tables_;
  std::optional<worker::InitialRowFile> initial_rows_;
  std::optional<worker::LeaseRows> rows_;
  worker::LeaseLoop* loop_ = nullptr;  // Null outside the leases of a model with tables.
  std::vector<int> tables_to_collect_;
  std::map<int, std::vector<float>> collected_;  // All rows of a table, by its number.

  std::vector<TableSpec> open_tables_;
  std::optional<worker::LocalRows> open_rows_;
};

}  // namespace shoal::python

#endif  // WORKER_PYTHON_SCRIPT_TABLES_H_
