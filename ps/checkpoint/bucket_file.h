#ifndef PS_CHECKPOINT_BUCKET_FILE_H_
#define PS_CHECKPOINT_BUCKET_FILE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "common/tensors/parameters.h"
#include "ps/checkpoint/bulk_file.h"

namespace shoal::ps {

// A file with the row block of every bucket of a model, back to back in the order in which they
// came. An export spools its rows in one.
class BucketFile {
 public:
  // Where the stored rows of one table and bucket lie in the file. Their ids rise, and each record
  // begins with the row's values.
  struct Rows {
    int64_t count;
    int64_t ids_offset;
    int64_t records_offset;
  };

  BucketFile(BulkFile file, const ParameterList& parameters, RowForm form);

  // Fails unless `block` is a sound block of `bucket`, and the first.
  absl::Status Append(int bucket, const Payload& block);

  // Fails unless every bucket has come. The methods that follow need them all.
  absl::Status CheckWhole() const;

  Rows RowsOf(int table, int bucket) const;
  // The number of stored rows of each table.
  std::vector<int64_t> CountRows() const;

  int buckets() const { return static_cast<int>(ranges_.size()); }
  const TableSpec& table(int index) const { return tables_[index]; }
  int record_bytes(int table) const { return form_[table]; }
  const FileDescriptor& descriptor() const { return file_.descriptor(); }

 private:
  struct ByteRange {
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  // A block has at most kMaxRowsBytes, so 32 bits will do.
  struct Section {
    int32_t count = 0;
    int32_t offset_in_block = 0;
  };

  // Notes where the sections of `block` lie. Returns nothing unless it is one of `bucket`.
  std::optional<RowBlock> NoteSections(int bucket, const Payload& block);

  BulkFile file_;
  std::vector<TableSpec> tables_;
  RowForm form_;
  std::vector<ByteRange> ranges_;               // By bucket. Empty for one that has not come.
  std::vector<std::vector<Section>> sections_;  // By bucket, and then by table.
  int64_t size_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_BUCKET_FILE_H_
