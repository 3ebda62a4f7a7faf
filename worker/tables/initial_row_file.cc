#include "worker/tables/initial_row_file.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"
#include "worker/tables/temporary_file.h"

namespace shoal::worker {
namespace {

constexpr int64_t kIdBytes = sizeof(int64_t);
// What a section takes in a row block besides its rows: its count, and any padding.
constexpr int64_t kSectionBytes = 12;

absl::Status CannotWrite(const absl::Status& cause, const ParameterList& parameters,
                         absl::Span<const RowArrays> arrays) {
  int64_t bytes = 0;
  for (size_t table = 0; table < arrays.size(); ++table) {
    bytes += arrays[table].count * (kIdBytes + parameters.tables()[table].width * int64_t{4});
  }
  return {cause.code(),
          absl::StrCat("cannot keep the rows that the tables start from (", cause.message(),
                       "); set TMPDIR to a folder with room for ", Counted(bytes, "byte"))};
}

}  // namespace

InitialRowFile::InitialRowFile(const ParameterList& parameters)
    : form_(WeightsForm(parameters.tables())),
      buckets_(parameters.buckets()),
      bucket_bytes_(buckets_, kSectionBytes * std::ssize(form_)) {}

absl::StatusOr<InitialRowFile> InitialRowFile::Create(const ParameterList& parameters, int64_t seed,
                                                      absl::Span<const RowArrays> arrays,
                                                      const Limits& limits) {
  const std::vector<TableSpec>& tables = parameters.tables();
  for (size_t table = 0; table < tables.size(); ++table) {
    RETURN_IF_ERROR(CheckRowArrays(arrays[table], tables[table]));
  }
  InitialRowFile file(parameters);
  std::vector<int64_t> indices;
  for (int index = 0; index < std::ssize(tables); ++index) {
    const TableSpec& table = tables[index];
    const RowArrays& rows = arrays[index];
    const InitialRows initial_rows(seed, table);
    std::vector<float> initial(table.width);
    const auto is_initial = [&](int64_t row) {
      initial_rows.Write(rows.IdAt(row), initial.data());
      const void* const given = rows.values + row * table.width;
      return std::memcmp(given, initial.data(), file.form_[index]) == 0;
    };
    const int64_t run_rows = limits.run_bytes / (2 * kIdBytes + file.form_[index]) + 1;
    for (int64_t row = 0; row < rows.count;) {
      for (indices.clear(); row < rows.count && std::ssize(indices) < run_rows; ++row) {
        if (!table.rows || !is_initial(row)) indices.push_back(row);
      }
      if (indices.empty()) break;
      if (const absl::Status status = file.AddRun(index, rows, indices, limits.memory_bytes);
          !status.ok()) {
        InitialRowFile failed(parameters);
        failed.failure_ = CannotWrite(status, parameters, arrays);
        return failed;
      }
      if (std::ranges::max(file.bucket_bytes_) <= limits.bucket_bytes) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "table ", Printable(table.name), ": with the rows that it starts from, one of the job's ",
          Counted(file.buckets_, "bucket"), " would hold more than the limit of ",
          Counted(limits.bucket_bytes, "byte"), "; start from fewer rows"));
    }
  }
  return file;
}

absl::Status InitialRowFile::AddRun(int table, const RowArrays& arrays,
                                    absl::Span<const int64_t> indices, int64_t memory_limit) {
  const int64_t row_bytes = form_[table];
  Run run{table, file_bytes_, std::vector<int32_t>(buckets_ + 1)};
  for (const int64_t index : indices) ++run.begins[BucketOf(arrays.IdAt(index), buckets_) + 1];
  for (int bucket = 0; bucket < buckets_; ++bucket) {
    bucket_bytes_[bucket] += run.begins[bucket + 1] * (kIdBytes + row_bytes);
  }
  std::partial_sum(run.begins.begin(), run.begins.end(), run.begins.begin());

  const size_t size = indices.size() * (kIdBytes + row_bytes);
  auto bytes = std::make_unique_for_overwrite<char[]>(size);
  char* const values = bytes.get() + indices.size() * kIdBytes;
  std::vector<int32_t> next = run.begins;
  for (const int64_t index : indices) {
    const int64_t id = arrays.IdAt(index);
    const int64_t place = next[BucketOf(id, buckets_)]++;
    std::memcpy(bytes.get() + place * kIdBytes, &id, kIdBytes);
    std::memcpy(values + place * row_bytes,
                reinterpret_cast<const char*>(arrays.values) + index * row_bytes, row_bytes);
  }
  if (absl::Status status = AppendToFile({bytes.get(), size}); !status.ok()) {
    memory_bytes_ += static_cast<int64_t>(size);
    if (memory_bytes_ > memory_limit) return status;
    run.bytes = std::move(bytes);
  }
  runs_.push_back(std::move(run));
  return absl::OkStatus();
}

absl::Status InitialRowFile::AppendToFile(std::string_view bytes) {
  if (!file_) {
    ASSIGN_OR_RETURN(file_, OpenTemporaryFile());
  }
  absl::Status status = file_->WriteAt(file_bytes_, bytes);
  if (status.ok()) {
    file_bytes_ += std::ssize(bytes);
  } else {
    // The part that was written would keep the folder full.
    file_->Truncate(file_bytes_).IgnoreError();
  }
  return status;
}

absl::Status InitialRowFile::ReadFrom(const Run& run, int64_t offset, void* to,
                                      int64_t size) const {
  if (run.bytes == nullptr) {
    return file_->ReadAt(run.offset + offset, absl::MakeSpan(static_cast<char*>(to), size));
  }
  std::memcpy(to, run.bytes.get() + offset, size);
  return absl::OkStatus();
}

absl::StatusOr<Payload> InitialRowFile::Read(int bucket) const {
  RETURN_IF_ERROR(failure_);
  std::vector<int64_t> counts(form_.size());
  for (const Run& run : runs_) counts[run.table] += run.begins[bucket + 1] - run.begins[bucket];
  const RowBlockWriter block(form_, counts);
  std::vector<int64_t> filled(form_.size());
  for (const Run& run : runs_) {
    const int64_t first = run.begins[bucket];
    const int64_t count = run.begins[bucket + 1] - first;
    if (count == 0) continue;
    const WritableRowSection& section = block.sections()[run.table];
    const int64_t place = std::exchange(filled[run.table], filled[run.table] + count);
    const int64_t values = run.begins.back() * kIdBytes;
    RETURN_IF_ERROR(ReadFrom(run, first * kIdBytes, &section.ids[place], count * kIdBytes));
    RETURN_IF_ERROR(ReadFrom(run, values + first * section.record_bytes, section.record(place),
                             count * section.record_bytes));
  }
  return block.Finish();
}

}  // namespace shoal::worker
