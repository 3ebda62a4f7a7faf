#include "ps/run/row_merge.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "common/base/status_macros.h"
#include "common/tables/buckets.h"
#include "common/tables/initial_rows.h"

namespace shoal::ps {
namespace {

constexpr int64_t kIdBytes = sizeof(int64_t);
constexpr int64_t kPieceBytes = 1 << 20;

// Walks through the stored rows of one table and bucket.
class RowCursor {
 public:
  // With `record_bytes` 0 it reads only ids. Advance must be called first.
  RowCursor(const FileDescriptor& file, BucketFile::Rows rows, int64_t record_bytes,
            int64_t buffer_bytes)
      : file_(&file),
        rows_(rows),
        record_bytes_(record_bytes),
        buffers_records_(record_bytes > 0 && kIdBytes + record_bytes <= buffer_bytes),
        batch_rows_(std::max<int64_t>(1, buffer_bytes / (kIdBytes + record_bytes))) {
    ReadAhead(0);
  }

  bool done() const { return next_ == ids_.size(); }
  int64_t id() const { return ids_[next_]; }

  absl::Status CopyValues(absl::Span<char> values) const {
    const auto row = static_cast<int64_t>(next_);
    if (!buffers_records_) {
      return file_->ReadAt(rows_.records_offset + (first_row_ + row) * record_bytes_, values);
    }
    std::memcpy(values.data(), &records_[row * record_bytes_], values.size());
    return absl::OkStatus();
  }

  absl::Status Advance() {
    if (next_ + 1 >= ids_.size()) return ReadBatch();
    ++next_;
    // A thousand cursors take turns, which is more than the processor's prefetcher follows.
    if (buffers_records_) __builtin_prefetch(&records_[next_ * record_bytes_]);
    return absl::OkStatus();
  }

 private:
  absl::Status ReadBatch() {
    first_row_ += std::ssize(ids_);
    next_ = 0;
    const int64_t count = std::min(batch_rows_, rows_.count - first_row_);
    ids_.resize(count);
    records_.resize(buffers_records_ ? count * record_bytes_ : 0);
    const int64_t records_begin = rows_.records_offset + first_row_ * record_bytes_;
    RETURN_IF_ERROR(file_->ReadAt(rows_.ids_offset + first_row_ * kIdBytes,
                                  {reinterpret_cast<char*>(ids_.data()), ids_.size() * kIdBytes}));
    RETURN_IF_ERROR(file_->ReadAt(records_begin, absl::MakeSpan(records_)));
    DropFromCache(*file_, rows_.ids_offset, rows_.ids_offset + first_row_ * kIdBytes);
    DropFromCache(*file_, rows_.records_offset, records_begin);
    ReadAhead(first_row_ + count);
    return absl::OkStatus();
  }

  // Sets the disk to work on the batch that begins with `row`.
  void ReadAhead(int64_t row) const {
    const int64_t count = std::min(batch_rows_, rows_.count - row);
    if (count == 0) return;
    posix_fadvise(file_->number(), rows_.ids_offset + row * kIdBytes, count * kIdBytes,
                  POSIX_FADV_WILLNEED);
    if (!buffers_records_) return;
    posix_fadvise(file_->number(), rows_.records_offset + row * record_bytes_,
                  count * record_bytes_, POSIX_FADV_WILLNEED);
  }

  const FileDescriptor* file_;
  BucketFile::Rows rows_;
  int64_t record_bytes_;
  bool buffers_records_;  // A record that is larger than the buffer is read when it is needed.
  int64_t batch_rows_;
  int64_t first_row_ = 0;  // Where the batch in ids_ and records_ begins among the bucket's rows.
  size_t next_ = 0;        // The current row's place in the batch.
  std::vector<int64_t> ids_;
  std::vector<char> records_;
};

// Collects the items of a tensor, which have one size, into pieces for a sink.
class PieceBuffer {
 public:
  PieceBuffer(int64_t item_bytes, TensorSink sink)
      : item_bytes_(item_bytes),
        piece_(std::max(item_bytes, kPieceBytes / item_bytes * item_bytes)),
        sink_(sink) {}

  // The room for the next item, which is aligned for floats. Commit takes what was put there.
  absl::Span<char> Next() { return {&piece_[filled_], item_bytes_}; }
  absl::Status Commit() {
    filled_ += item_bytes_;
    return filled_ < piece_.size() ? absl::OkStatus() : Flush();
  }
  absl::Status Flush() { return sink_({piece_.data(), std::exchange(filled_, 0)}); }

 private:
  size_t item_bytes_;
  std::vector<char> piece_;
  size_t filled_ = 0;
  TensorSink sink_;
};

absl::StatusOr<std::vector<RowCursor>> OpenCursors(const BucketFile& file, int table,
                                                   int64_t record_bytes, int64_t buffer_bytes) {
  // The kernel's own reading ahead would cache megabytes for each bucket.
  posix_fadvise(file.descriptor().number(), 0, 0, POSIX_FADV_RANDOM);
  std::vector<RowCursor> cursors;
  cursors.reserve(file.buckets());
  for (int bucket = 0; bucket < file.buckets(); ++bucket) {
    cursors.emplace_back(file.descriptor(), file.RowsOf(table, bucket), record_bytes,
                         buffer_bytes / file.buckets());
  }
  for (RowCursor& cursor : cursors) RETURN_IF_ERROR(cursor.Advance());
  return cursors;
}

// Calls `visit` with a cursor at each stored row, in the order of the ids.
template <typename Visit>
absl::Status VisitInOrder(std::vector<RowCursor>& cursors, const Visit& visit) {
  using Head = std::pair<int64_t, RowCursor*>;
  const auto is_later = [](const Head& a, const Head& b) { return a.first > b.first; };
  std::priority_queue<Head, std::vector<Head>, decltype(is_later)> heads(is_later);
  for (RowCursor& cursor : cursors) {
    if (!cursor.done()) heads.emplace(cursor.id(), &cursor);
  }
  while (!heads.empty()) {
    RowCursor& cursor = *heads.top().second;
    heads.pop();
    RETURN_IF_ERROR(visit(cursor));
    RETURN_IF_ERROR(cursor.Advance());
    if (!cursor.done()) heads.emplace(cursor.id(), &cursor);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MergeIds(const BucketFile& file, int table, TensorSink sink, int64_t buffer_bytes) {
  ASSIGN_OR_RETURN(std::vector<RowCursor> cursors,
                   OpenCursors(file, table, /*record_bytes=*/0, buffer_bytes));
  PieceBuffer ids(kIdBytes, sink);
  RETURN_IF_ERROR(VisitInOrder(cursors, [&ids](const RowCursor& cursor) {
    const int64_t id = cursor.id();
    std::memcpy(ids.Next().data(), &id, kIdBytes);
    return ids.Commit();
  }));
  return ids.Flush();
}

absl::Status MergeRows(const BucketFile& file, int table, int64_t seed, TensorSink sink,
                       int64_t buffer_bytes) {
  const TableSpec& spec = file.table(table);
  ASSIGN_OR_RETURN(std::vector<RowCursor> cursors,
                   OpenCursors(file, table, file.record_bytes(table), buffer_bytes));
  PieceBuffer rows(spec.width * int64_t{sizeof(float)}, sink);
  if (!spec.rows) {
    RETURN_IF_ERROR(VisitInOrder(cursors, [&rows](const RowCursor& cursor) -> absl::Status {
      RETURN_IF_ERROR(cursor.CopyValues(rows.Next()));
      return rows.Commit();
    }));
    return rows.Flush();
  }
  // Every id comes in turn, and says itself which bucket would have it.
  const InitialRows initial(seed, spec);
  for (int64_t id = 0; id < *spec.rows; ++id) {
    RowCursor& cursor = cursors[BucketOf(id, file.buckets())];
    if (cursor.done() || cursor.id() != id) {
      initial.Write(id, reinterpret_cast<float*>(rows.Next().data()));
    } else {
      RETURN_IF_ERROR(cursor.CopyValues(rows.Next()));
      RETURN_IF_ERROR(cursor.Advance());
    }
    RETURN_IF_ERROR(rows.Commit());
  }
  return rows.Flush();
}

}  // namespace shoal::ps
