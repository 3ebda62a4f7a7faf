#include "worker/backend/cuda/row_packer.h"

#include <algorithm>
#include <cstring>

#include "common/base/status_macros.h"

namespace shoal::cuda {

template <typename T>
void RowPacker<T>::Begin(absl::Span<const FlatRange> gaps) {
  gaps_ = {};
  if (gaps.empty()) return;
  if (const absl::Status status = Reserve(gaps.size()); !status.ok()) {
    StreamOf(0).Record(status);
    return streams_.Check().IgnoreError();
  }
  gaps_ = gaps;
  int64_t unused = 0;
  for (size_t i = 0; i < gaps.size(); ++i) {
    host_table()[i] = {gaps[i].begin - unused, unused + gaps[i].size()};
    unused += gaps[i].size();
  }
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    StreamOf(gpu).Copy("copying the list of unused rows to the GPU", host_table(),
                       gaps.size() * sizeof(kernels::Gap), cudaMemcpyHostToDevice,
                       tables_[gpu].get());
  }
}

template <typename T>
absl::Status RowPacker<T>::Reserve(size_t gap_count) {
  if (gap_count <= table_capacity_) return absl::OkStatus();
  table_capacity_ = 0;
  const size_t capacity = 2 * gap_count + 4096;
  const size_t table_bytes = capacity * sizeof(kernels::Gap);
  ASSIGN_OR_RETURN(host_table_, StreamOf(0).AllocatePinned(table_bytes));
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    ASSIGN_OR_RETURN(tables_[gpu], StreamOf(gpu).Allocate(table_bytes));
    if (memory_[gpu] != nullptr) continue;
    ASSIGN_OR_RETURN(memory_[gpu], StreamOf(gpu).Allocate(buckets_.Whole(0).size() * sizeof(T)));
    addresses_[gpu] = reinterpret_cast<T*>(memory_[gpu].get());
  }
  table_capacity_ = capacity;
  return absl::OkStatus();
}

template <typename T>
absl::Span<const FlatRange> RowPacker<T>::GapsIn(FlatRange range) const {
  const auto* first = std::ranges::upper_bound(gaps_, range.begin, {}, &FlatRange::end);
  return absl::MakeConstSpan(
      first, std::ranges::lower_bound(first, gaps_.end(), range.end, {}, &FlatRange::begin));
}

template <typename T>
RowPacker<T>::Pieces RowPacker<T>::Cut(int bucket) const {
  const FlatRange whole = buckets_.Whole(bucket);
  const FlatRange content = buckets_.Content(bucket);
  const absl::Span<const FlatRange> gaps = GapsIn(content);
  if (gaps.empty()) return {.before = whole};
  const FlatRange span = Overlap({gaps.front().begin, gaps.back().end}, content);
  const int64_t begin = whole.end - buckets_.Padded(whole.end - span.begin);
  const int64_t end = whole.begin + buckets_.Padded(span.end - whole.begin);
  return {{whole.begin, begin}, Overlap({begin, end}, content), {end, whole.end}};
}

template <typename T>
int64_t RowPacker<T>::UsedBefore(int64_t offset) const {
  const auto gaps_before =
      std::ranges::lower_bound(gaps_, offset, {}, &FlatRange::begin) - gaps_.begin();
  if (gaps_before == 0) return offset;
  return host_table()[gaps_before - 1].used_before +
         std::max<int64_t>(offset - gaps_[gaps_before - 1].end, 0);
}

template <typename T>
int64_t RowPacker<T>::CountUsed(FlatRange range) const {
  return UsedBefore(range.end) - UsedBefore(range.begin);
}

template <typename T>
kernels::UsedElements RowPacker<T>::Describe(int gpu, FlatRange range) const {
  return {reinterpret_cast<const kernels::Gap*>(tables_[gpu].get()), std::ssize(gaps_), range.begin,
          UsedBefore(range.begin), CountUsed(range)};
}

template <typename T>
void RowPacker<T>::Pack(int gpu, FlatRange range, const T* values) {
  StreamOf(gpu).Queue("packing the rows in use", [&](cudaStream_t stream) {
    return kernels::Pack(stream, Describe(gpu, range), values, addresses_[gpu]);
  });
}

template <typename T>
void RowPacker<T>::Unpack(int gpu, FlatRange range, float* values)
  requires std::same_as<T, float>
{
  StreamOf(gpu).Queue("unpacking the rows in use", kernels::Unpack, Describe(gpu, range),
                      addresses_[gpu], values);
}

template <typename T>
template <typename Visit>
void RowPacker<T>::ForEachRun(FlatRange range, const Visit& visit) const {
  int64_t from = range.begin;
  int64_t packed = 0;
  const auto visit_until = [&](int64_t end) {
    if (end <= from) return;
    visit(from - range.begin, packed, end - from);
    packed += end - from;
  };
  for (const FlatRange& gap : GapsIn(range)) {
    visit_until(gap.begin);
    from = gap.end;
  }
  visit_until(range.end);
}

template <typename T>
void RowPacker<T>::PackOnHost(FlatRange range, const T* values, T* packed) const {
  ForEachRun(range, [&](int64_t from, int64_t to, int64_t count) {
    std::copy_n(values + from, count, packed + to);
  });
}

// Each run moves toward the range's beginning, so it overwrites none that has yet to move.
template <typename T>
void RowPacker<T>::UnpackOnHost(FlatRange range, T* values) const {
  const T* const packed = values + range.size() - CountUsed(range);
  ForEachRun(range, [&](int64_t to, int64_t from, int64_t count) {
    std::memmove(values + to, packed + from, count * sizeof(T));
  });
}

template class RowPacker<float>;
template class RowPacker<int64_t>;

}  // namespace shoal::cuda
