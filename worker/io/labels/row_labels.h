#ifndef WORKER_IO_LABELS_ROW_LABELS_H_
#define WORKER_IO_LABELS_ROW_LABELS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/config/data_config.h"
#include "models/batch.h"
#include "worker/io/spill/spill_array.h"

namespace shoal {

// What each row is labelled with. Only the methods for its kind of label may be called.
class RowLabels {
 public:
  RowLabels(LabelKind kind, int class_count) : kind_(kind), class_count_(class_count) {}

  void AddClass(int32_t index) { classes_.push_back(index); }
  void AddList(std::vector<int32_t> indices);  // `indices` may be in any order, and may repeat.
  void AddValue(float value) { values_.push_back(value); }
  void AddUnlabeled();

  LabelKind kind() const { return kind_; }
  int64_t rows() const;

  int32_t Class(int64_t row) const { return classes_[row]; }
  absl::Span<const int32_t> List(int64_t row) const;  // The classes are in rising order.
  float Value(int64_t row) const { return values_[row]; }

  RowLabels Subset(absl::Span<const int32_t> rows) const;

  // Replaces the batch's `labels` and `values` with those of `rows`.
  void Fill(absl::Span<const int32_t> rows, Batch& batch) const;

  // Continues `hash`, a FingerprintOf the rows' inputs.
  uint64_t Fingerprint(uint64_t hash) const;

 private:
  LabelKind kind_;
  int class_count_;
  SpillArray<int32_t> classes_;            // The rows' classes, with lists back to back.
  SpillArray<int64_t> list_bounds_ = {0};  // Where each list starts, then where the last ends.
  SpillArray<float> values_;
};

}  // namespace shoal

#endif  // WORKER_IO_LABELS_ROW_LABELS_H_
