#include "worker/tables/row_arrays.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/tables/row_forms.h"
#include "worker/tables/lookup.h"

namespace shoal::worker {
namespace {

std::optional<int64_t> IndexOf(const RowArrays& arrays, int64_t id) {
  const int64_t index =
      arrays.ids == nullptr
          ? id
          : std::lower_bound(arrays.ids, arrays.ids + arrays.count, id) - arrays.ids;
  if (index < 0 || index >= arrays.count || arrays.IdAt(index) != id) return std::nullopt;
  return index;
}

}  // namespace

absl::Status CheckRowArrays(const RowArrays& arrays, const TableSpec& table) {
  if (arrays.count <= 0) return absl::OkStatus();
  for (int64_t index = 1; arrays.ids != nullptr && index < arrays.count; ++index) {
    if (arrays.ids[index] > arrays.ids[index - 1]) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("table ", Printable(table.name), ": the ids of its rows must rise, and ",
                     arrays.ids[index], " at index ", index, " follows ", arrays.ids[index - 1]));
  }
  for (const int64_t id : {arrays.IdAt(0), arrays.IdAt(arrays.count - 1)}) {
    if (!table.Has(id)) return IdOutOfRange(table, id);
  }
  return absl::OkStatus();
}

LocalRows::LocalRows(absl::Span<const TableSpec> tables, int64_t seed,
                     std::vector<RowArrays> arrays)
    : tables_(tables), arrays_(std::move(arrays)) {
  arrays_.resize(tables.size());
  for (const TableSpec& table : tables) initial_rows_.emplace_back(seed, table);
}

std::vector<Payload> LocalRows::operator()(const std::vector<Payload>& ids) const {
  std::vector<Payload> answers;
  answers.reserve(ids.size());
  for (const Payload& of_shard : ids) answers.push_back(Answer(of_shard));
  return answers;
}

Payload LocalRows::Answer(const Payload& ids) const {
  const std::optional<RowBlock> block = RowBlock::Parse(ids, IdsForm(tables_));
  CHECK(block.has_value());
  size_t size = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    size += block->sections()[table].size() * tables_[table].width;
  }
  const auto values = std::make_shared_for_overwrite<float[]>(size);
  float* row = values.get();
  for (size_t table = 0; table < tables_.size(); ++table) {
    const int width = tables_[table].width;
    for (const int64_t id : block->sections()[table].ids) {
      if (const std::optional<int64_t> index = IndexOf(arrays_[table], id)) {
        std::memcpy(row, arrays_[table].values + *index * width, width * sizeof(float));
      } else {
        initial_rows_[table].Write(id, row);
      }
      row += width;
    }
  }
  return {values, absl::MakeConstSpan(values.get(), size)};
}

}  // namespace shoal::worker
