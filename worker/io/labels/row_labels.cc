#include "worker/io/labels/row_labels.h"

#include <algorithm>

#include "worker/io/files/fingerprint.h"

namespace shoal {

void RowLabels::AddList(std::vector<int32_t> indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  classes_.append(indices);
  list_bounds_.push_back(std::ssize(classes_));
}

void RowLabels::AddUnlabeled() {
  if (kind_ == LabelKind::kList) return AddList({});
  if (kind_ == LabelKind::kValue) return AddValue(0);
  AddClass(0);
}

int64_t RowLabels::rows() const {
  if (kind_ == LabelKind::kList) return std::ssize(list_bounds_) - 1;
  return kind_ == LabelKind::kValue ? std::ssize(values_) : std::ssize(classes_);
}

absl::Span<const int32_t> RowLabels::List(int64_t row) const {
  return classes_.Slice(list_bounds_[row], list_bounds_[row + 1]);
}

RowLabels RowLabels::Subset(absl::Span<const int32_t> rows) const {
  RowLabels subset(kind_, class_count_);
  for (const int32_t row : rows) {
    if (kind_ == LabelKind::kList) {
      subset.AddList(std::vector(List(row).begin(), List(row).end()));
    } else if (kind_ == LabelKind::kValue) {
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
    if (kind_ == LabelKind::kList) {
      const size_t first = batch.values.size();
      batch.values.resize(first + class_count_);
      for (const int32_t index : List(row)) batch.values[first + index] = 1;
    } else if (kind_ == LabelKind::kValue) {
      batch.values.push_back(Value(row));
    } else {
      batch.labels.push_back(Class(row));
    }
  }
}

uint64_t RowLabels::Fingerprint(uint64_t hash) const {
  if (kind_ == LabelKind::kValue) return FingerprintAfter(hash, values_);
  if (kind_ == LabelKind::kList) hash = FingerprintAfter(hash, list_bounds_);
  return FingerprintAfter(hash, classes_);
}

}  // namespace shoal
