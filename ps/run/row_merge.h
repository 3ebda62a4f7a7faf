// Merges a table's rows from all buckets into the order of their ids, in bounded memory.
#ifndef PS_RUN_ROW_MERGE_H_
#define PS_RUN_ROW_MERGE_H_

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ps/checkpoint/bucket_file.h"

namespace shoal::ps {

// Takes the bytes of a tensor in pieces of about a mebibyte. A failure ends the merge.
using TensorSink = absl::FunctionRef<absl::Status(std::string_view bytes)>;

// What a merge reads ahead of all buckets together. It also holds at least one id of each.
inline constexpr int64_t kMergeBufferBytes = 64 << 20;

// Gives the ids of the table's stored rows, as int64.
absl::Status MergeIds(const BucketFile& file, int table, TensorSink sink,
                      int64_t buffer_bytes = kMergeBufferBytes);

// Gives the values of the table's stored rows. In a table with `rows`, the initial rows of `seed`
// fill the gaps.
absl::Status MergeRows(const BucketFile& file, int table, int64_t seed, TensorSink sink,
                       int64_t buffer_bytes = kMergeBufferBytes);

}  // namespace shoal::ps

#endif  // PS_RUN_ROW_MERGE_H_
