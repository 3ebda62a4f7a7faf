#include "ps/table/stored_table.h"

#include <algorithm>
#include <cstring>
#include <variant>

#include "common/optimizer/row_kernels.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

constexpr int kFloatBytes = sizeof(float);

int64_t LifetimeOf(const TableSpec& table) {
  return table.expires() ? table.expire_after_steps : 0;
}

CandidateRecord ReadCandidate(const std::byte* record) {
  CandidateRecord candidate;
  std::memcpy(&candidate, record, sizeof(candidate));
  return candidate;
}

}  // namespace

StoredTable::StoredTable(const TableSpec& table, int64_t seed, int row_bytes,
                         const BucketShare& share, int64_t version, RecordMemory& memory)
    : table_(table),
      share_(share),
      initial_rows_(seed, table),
      rows_(share.size(), row_bytes, LifetimeOf(table), version, memory),
      candidates_(share.size(), sizeof(CandidateRecord), LifetimeOf(table), version, memory) {}

bool StoredTable::Read(absl::Span<const int64_t> ids, float* weights) const {
  const int weight_bytes = table_.width * kFloatBytes;
  for (size_t first = 0; first < ids.size(); first += kRecordBatchSize) {
    RecordBatch batch;
    for (const int64_t id : ids.subspan(first, kRecordBatchSize)) {
      const int bucket = share_.PlaceOf(id).index;
      if (bucket < 0 || !table_.Has(id)) return false;
      batch.Add({id, bucket});
    }
    rows_.Find(batch.refs(), weight_bytes);
    for (const RecordRef& ref : batch.refs()) {
      if (rows_.IsAlive(ref.record)) {
        std::memcpy(weights, ref.record, weight_bytes);
      } else {
        initial_rows_.Write(ref.id, weights);
      }
      weights += table_.width;
    }
  }
  return true;
}

void StoredTable::Apply(const RowSum& sum, const RowUpdate& update) {
  if (std::holds_alternative<NoUpdate>(update.rule)) return;
  const int floats = rows_.record_bytes() / kFloatBytes - (table_.expires() ? 1 : 0);
  for (size_t first = 0; first < sum.rows().size(); first += kRecordBatchSize) {
    const absl::Span<const RowSum::Row> rows = sum.rows().subspan(first, kRecordBatchSize);
    RecordBatch found;
    for (const RowSum::Row& row : rows) found.Add({row.id, row.bucket});
    rows_.Find(found.refs(), rows_.record_bytes());
    const BatchMask remains_candidate = table_.counts() ? Count(rows, found.refs()) : BatchMask();

    RecordBatch updated;
    BatchMask is_new;
    std::array<const float*, kRecordBatchSize> gradients;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (remains_candidate[i]) continue;
      is_new[updated.refs().size()] = !rows_.IsAlive(found.refs()[i].record);
      gradients[updated.refs().size()] = sum.Gradient(first + i);
      updated.Add(found.refs()[i]);
    }
    rows_.Touch(updated.refs());

    const size_t count = updated.refs().size();
    std::array<float*, kRecordBatchSize> records;
    for (size_t i = 0; i < count; ++i) {
      records[i] = reinterpret_cast<float*>(updated.refs()[i].record);
      if (!is_new[i]) continue;
      initial_rows_.Write(updated.refs()[i].id, records[i]);
      std::fill(records[i] + table_.width, records[i] + floats, 0.0F);
    }
    UpdateRows(update, table_.width, {gradients.data(), count}, {records.data(), count});
  }
}

StoredTable::BatchMask StoredTable::Count(absl::Span<const RowSum::Row> rows,
                                          absl::Span<const RecordRef> found) {
  RecordBatch rowless;
  std::array<size_t, kRecordBatchSize> places;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows_.IsAlive(found[i].record)) continue;
    places[rowless.refs().size()] = i;
    rowless.Add(found[i]);
  }
  candidates_.Find(rowless.refs(), sizeof(CandidateRecord));

  BatchMask remains_candidate = {};
  RecordBatch admitted;
  RecordBatch remaining;
  std::array<int32_t, kRecordBatchSize> counts;
  for (size_t i = 0; const RecordRef& ref : rowless.refs()) {
    const size_t place = places[i++];
    const bool was_candidate = candidates_.IsAlive(ref.record);
    const int32_t count = rows[place].count + (was_candidate ? ReadCandidate(ref.record).count : 0);
    if (count < table_.min_count) {
      remains_candidate[place] = true;
      counts[remaining.refs().size()] = count;
      remaining.Add(ref);
    } else if (was_candidate) {
      admitted.Add(ref);
    }
  }
  candidates_.Remove(admitted.refs());
  candidates_.Touch(remaining.refs());
  for (size_t i = 0; const RecordRef& ref : remaining.refs()) {
    const CandidateRecord candidate{counts[i++],
                                    table_.expires() ? ReadCandidate(ref.record).last_step : 0};
    std::memcpy(ref.record, &candidate, sizeof(candidate));
  }
  return remains_candidate;
}

}  // namespace shoal::ps
