#include "worker/io/labels/row_labels.h"

#include <xxhash.h>

#include <algorithm>

namespace shoal {
namespace {

template <typename T>
uint64_t Continue(uint64_t hash, const std::vector<T>& values) {
  return XXH3_64bits_withSeed(values.data(), values.size() * sizeof(T), hash);
}

}  // namespace

void RowLabels::AddList(std::vector<int32_t> indices) {
  std::ranges::sort(indices);
  classes_.insert(classes_.end(), indices.begin(), std::unique(indices.begin(), indices.end()));
  list_bounds_.push_back(std::ssize(classes_));
}

void RowLabels::AddUnlabeled() {
  if (task_ == TaskKind::kMultiLabel) return AddList({});
  if (task_ == TaskKind::kRegression) return AddValue(0);
  AddClass(0);
}

int64_t RowLabels::rows() const {
  if (task_ == TaskKind::kMultiLabel) return std::ssize(list_bounds_) - 1;
  return task_ == TaskKind::kRegression ? std::ssize(values_) : std::ssize(classes_);
}

absl::Span<const int32_t> RowLabels::List(int64_t row) const {
  return absl::MakeConstSpan(classes_).subspan(list_bounds_[row],
                                               list_bounds_[row + 1] - list_bounds_[row]);
}

RowLabels RowLabels::Subset(absl::Span<const int32_t> rows) const {
  RowLabels subset(task_, class_count_);
  for (const int32_t row : rows) {
    if (task_ == TaskKind::kMultiLabel) {
      subset.AddList(std::vector(List(row).begin(), List(row).end()));
    } else if (task_ == TaskKind::kRegression) {
      subset.AddValue(Value(row));
    } else {
      subset.AddClass(Class(row));
    }
  }
  return subset;
}

void RowLabels::Fill(absl::Span<const int32_t> rows, Batch& batch) const {
  batch.labels.clear();
  batch.values.clear();
  for (const int32_t row : rows) {
    if (task_ == TaskKind::kMultiLabel) {
      const size_t first = batch.values.size();
      batch.values.resize(first + class_count_);
      for (const int32_t index : List(row)) batch.values[first + index] = 1;
    } else if (task_ == TaskKind::kRegression) {
      batch.values.push_back(Value(row));
    } else {
      batch.labels.push_back(Class(row));
    }
  }
}

uint64_t RowLabels::Fingerprint(uint64_t hash) const {
  if (task_ == TaskKind::kRegression) return Continue(hash, values_);
  if (task_ == TaskKind::kMultiLabel) hash = Continue(hash, list_bounds_);
  return Continue(hash, classes_);
}

}  // namespace shoal
