#ifndef WORKER_TABLES_INITIAL_ROW_FILE_H_
#define WORKER_TABLES_INITIAL_ROW_FILE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/protocol/limits.h"
#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "common/tensors/parameters.h"
#include "worker/tables/row_arrays.h"

namespace shoal::worker {

// The rows that a model's tables start from, sorted by bucket in a temporary file. The script can
// then free its own, and a job that loses a shard before its first checkpoint can start again.
//
// The file is a series of runs. A run has some rows of one table, ordered by bucket and then by id:
// first their ids, then their values. A run that the file cannot take stays in memory.
class InitialRowFile {
 public:
  struct Limits {
    int64_t run_bytes = int64_t{32} << 20;  // Bounds the memory that Create takes.
    int64_t bucket_bytes = kMaxRowsBytes;
    int64_t memory_bytes = int64_t{512} << 20;  // Bounds the runs that stay in memory.
  };

  // `arrays` has an entry for each table, and is read only during the call. In a table with `rows`,
  // those that equal their InitialRows are left out. If no row is left, no file is made.
  // Rows that fit neither the file nor the memory fail only Read, which most workers never call.
  static absl::StatusOr<InitialRowFile> Create(const ParameterList& parameters, int64_t seed,
                                               absl::Span<const RowArrays> arrays,
                                               const Limits& limits);

  // Returns the rows of a bucket, counted from 0, in WeightsForm.
  absl::StatusOr<Payload> Read(int bucket) const;

 private:
  struct Run {
    int table;
    int64_t offset;
    std::vector<int32_t> begins;  // The index of each bucket's first row, and then the run's size.
    std::unique_ptr<char[]> bytes;  // Null if the run is in the file.
  };

  explicit InitialRowFile(const ParameterList& parameters);

  // Appends a run of the rows at `indices` of `arrays`, which rise.
  absl::Status AddRun(int table, const RowArrays& arrays, absl::Span<const int64_t> indices,
                      int64_t memory_limit);
  absl::Status AppendToFile(std::string_view bytes);
  absl::Status ReadFrom(const Run& run, int64_t offset, void* to, int64_t size) const;

  RowForm form_;
  int buckets_;
  std::optional<FileDescriptor> file_;
  int64_t file_bytes_ = 0;
  int64_t memory_bytes_ = 0;
  absl::Status failure_;  // Why the rows could not be kept.
  std::vector<Run> runs_;
  std::vector<int64_t> bucket_bytes_;  // No bucket's row block is larger than its entry.
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_INITIAL_ROW_FILE_H_
