#include "worker/client/unused_rows.h"

#include <algorithm>

namespace shoal::worker {

void UnusedRows::MarkUsed(absl::Span<const int32_t> rows) {
  for (const int32_t row : rows) used_[row] = 1;
}

std::vector<FlatRange> UnusedRows::Take() {
  std::vector<FlatRange> unused;
  const auto offset = [&](auto row) { return table_.begin + (row - used_.begin()) * row_size_; };
  for (auto begin = std::ranges::find(used_, 0); begin != used_.end();) {
    const auto end = std::find(begin, used_.end(), 1);
    unused.push_back({offset(begin), offset(end)});
    begin = std::find(end, used_.end(), 0);
  }
  std::ranges::fill(used_, 0);
  return unused;
}

}  // namespace shoal::worker
