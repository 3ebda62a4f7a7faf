#include "ps/table/row_sum.h"

#include <algorithm>

#include "common/optimizer/host_kernels.h"
#include "common/optimizer/row_kernels.h"
#include "common/protocol/limits.h"

namespace shoal::ps {
namespace {

constexpr size_t kPrefetchDistance = 16;
// A smaller map of ids stays in the cache.
constexpr size_t kLeastPrefetchedCapacity = 1 << 14;
constexpr size_t kValuesPerConversion = 2048;

// A row that is pushed has been used at least once, whatever its count says.
template <typename Number>
int32_t SaneCount(Number count) {
  if (count >= kMaxMinCount) return kMaxMinCount;
  return count > 1 ? static_cast<int32_t>(count) : 1;
}

// Unlike reserve, this never grows a vector by only a little.
template <typename Vector>
void MakeRoom(Vector& vector, size_t more) {
  const size_t wanted = vector.size() + more;
  if (wanted > vector.capacity()) vector.reserve(wanted + wanted / 4);
}

}  // namespace

RowSum::RowSum(const TableSpec& table, bool fixed_point, HeapAccount& account)
    : width_(table.width),
      counts_(table.counts()),
      fixed_point_(fixed_point),
      places_(IdMap::allocator_type(account)),
      rows_(HeapAllocator<Row>(account)),
      integers_(HeapAllocator<int64_t>(account)),
      floats_(HeapAllocator<float>(account)) {}

void RowSum::Clear() {
  places_.erase(places_.begin(), places_.end());  // Abseil's clear would free the memory.
  rows_.clear();
  integers_.clear();
  floats_.clear();
}

void RowSum::Add(const RowSection& section, absl::Span<const PushedRow> rows) {
  if (fixed_point_) return AddTo(integers_, section, rows);
  AddTo(floats_, section, rows);
}

template <typename Number>
void RowSum::AddTo(Array<Number>& sums, const RowSection& section,
                   absl::Span<const PushedRow> rows) {
  places_.reserve(std::max(places_.size(), rows.size()));
  MakeRoom(rows_, rows.size());
  MakeRoom(sums, rows.size() * width_);
  const bool prefetches = places_.capacity() >= kLeastPrefetchedCapacity;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (prefetches && i + kPrefetchDistance < rows.size()) {
      places_.prefetch(PackedId(rows[i + kPrefetchDistance].id));
    }
    const PushedRow& pushed = rows[i];
    const auto* const numbers = reinterpret_cast<const Number*>(section.record(pushed.position));
    const auto [place, is_new] = places_.try_emplace(PackedId(pushed.id), rows_.size());
    if (is_new) {
      rows_.push_back({pushed.id, pushed.bucket, 0});
      sums.insert(sums.end(), numbers, numbers + width_);
    } else {
      AddInto(absl::MakeConstSpan(numbers, width_),
              absl::MakeSpan(sums.data() + place->second * width_, width_));
    }
    if (!counts_) continue;
    int32_t& count = rows_[place->second].count;
    count = std::min<int32_t>(count + SaneCount(numbers[width_]), kMaxMinCount);
  }
}

void RowSum::Complete() {
  MakeRoom(floats_, integers_.size());
  for (size_t first = 0; first < integers_.size(); first += kValuesPerConversion) {
    const size_t count = std::min(kValuesPerConversion, integers_.size() - first);
    auto* const bytes = reinterpret_cast<std::byte*>(integers_.data() + first);
    FixedPointToFloats(bytes, count);
    const auto* const converted = reinterpret_cast<const float*>(bytes);
    floats_.insert(floats_.end(), converted, converted + count);
  }
  squared_norms_ = SquaredRowNorms(floats_, static_cast<int>(width_));
}

}  // namespace shoal::ps
