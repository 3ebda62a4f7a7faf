// A model's parameters, as servers and workers both see them: named fp32 tensors that lie back to
// back, with no padding, in one flat space, and any tables beside it.
#ifndef COMMON_TENSORS_PARAMETERS_H_
#define COMMON_TENSORS_PARAMETERS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/tensors/table_spec.h"

namespace shoal {

// What an export holds a tensor as. In the flat space all are fp32.
enum class ExportType { kF32, kI64, kI32, kI16, kI8, kU8, kBool };
// The names of the ExportTypes, as safetensors spells them.
inline constexpr std::array<std::string_view, 7> kExportTypeNames = {"F32", "I64", "I32", "I16",
                                                                     "I8",  "U8",  "BOOL"};

inline std::optional<ExportType> ExportTypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kExportTypeNames, name);
  if (found == kExportTypeNames.end()) return std::nullopt;
  return static_cast<ExportType>(found - kExportTypeNames.begin());
}

// What a commit does with the sum that a step's leases have pushed for a tensor.
enum class UpdateRule {
  kOptimizer,  // The sum is a gradient, which the job's optimizer applies.
  // The sum is the step's own value of the tensor, which moves towards it by
  // model.batch_norm_momentum.
  kMovingAverage,
  kAdd,  // The sum is the tensor's change.
};

struct Parameter {
  std::string name;            // The key in PyTorch's state dict.
  std::vector<int64_t> shape;  // Row-major, as PyTorch stores it.
  bool decays = true;          // Unless optimizer.no_decay is set, which then decides.
  int64_t offset = 0;          // Where the tensor begins in the flat space.
  int64_t size = 0;
  bool frozen = false;  // Keeps its initial values, and has no gradient or optimizer state.
  UpdateRule update = UpdateRule::kOptimizer;
  ExportType export_type = ExportType::kF32;
  std::vector<std::string> aliases;  // A tied tensor's other names in an export.

  // Whether what is pushed for the tensor is something other than a gradient.
  bool is_statistic() const { return update != UpdateRule::kOptimizer; }

  bool operator==(const Parameter&) const = default;
};

class ParameterList {
 public:
  // Whether a shape that came from outside is one that Add can take.
  bool HasRoomFor(const std::vector<int64_t>& shape) const {
    int64_t room = (int64_t{1} << 40) - total_size_;
    for (const int64_t extent : shape) {
      if (extent < 1 || extent > room) return false;
      room /= extent;
    }
    return room > 0;
  }

  // Appends a tensor and returns its offset in the flat space.
  int64_t Add(std::string name, std::vector<int64_t> shape, bool decays) {
    int64_t size = 1;
    for (const int64_t extent : shape) size *= extent;
    tensors_.push_back({std::move(name), std::move(shape), decays, total_size_, size});
    return std::exchange(total_size_, total_size_ + size);
  }

  void SetUpdateRule(size_t index, UpdateRule rule) { tensors_[index].update = rule; }
  void Freeze(size_t index) { tensors_[index].frozen = true; }
  void ExportAs(size_t index, ExportType type, std::vector<std::string> aliases) {
    tensors_[index].export_type = type;
    tensors_[index].aliases = std::move(aliases);
  }

  // Gives the model its tables, whose ids hash into `buckets` buckets. Where tensors and tables are
  // numbered together, as by Idleness, the tables come after the tensors.
  void SetTables(std::vector<TableSpec> tables, int buckets) {
    tables_ = std::move(tables);
    buckets_ = buckets;
  }
  void FreezeTable(size_t index) { tables_[index].frozen = true; }

  // Whether any of the flat space from `begin` to `end` belongs to a tensor that is not frozen.
  bool Trains(int64_t begin, int64_t end) const {
    auto tensor = std::ranges::partition_point(
        tensors_, [begin](const Parameter& t) { return t.offset + t.size <= begin; });
    for (; tensor != tensors_.end() && std::max(begin, tensor->offset) < end; ++tensor) {
      if (!tensor->frozen) return true;
    }
    return false;
  }

  // The tensors that are not frozen, back to back in a flat space of their own.
  ParameterList Trained() const {
    ParameterList trained;
    for (const Parameter& t : tensors_) {
      if (!t.frozen) trained.Add(t.name, t.shape, t.decays);
    }
    return trained;
  }

  const std::vector<Parameter>& tensors() const { return tensors_; }
  // The size of the flat space, which is 0 in a model that has only tables.
  int64_t total_size() const { return total_size_; }
  const std::vector<TableSpec>& tables() const { return tables_; }
  int buckets() const { return buckets_; }

  bool operator==(const ParameterList&) const = default;

 private:
  std::vector<Parameter> tensors_;
  int64_t total_size_ = 0;
  std::vector<TableSpec> tables_;
  int buckets_ = 0;  // 0 if there are no tables.
};

}  // namespace shoal

#endif  // COMMON_TENSORS_PARAMETERS_H_
