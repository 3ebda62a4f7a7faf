#ifndef COMMON_TENSORS_TABLE_SPEC_H_
#define COMMON_TENSORS_TABLE_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal {

// An embedding table: a row of fp32 values for each id. Its rows live only on the servers, and are
// no part of the flat space. A row that is not stored has the values that InitialRows gives.
struct TableSpec {
  std::string name;                  // The key of its weights in PyTorch's state dict.
  std::vector<std::string> aliases;  // A shared table's other names in an export.
  std::optional<int64_t> rows;       // Ids are below this. If it is unset, any int64 is an id.
  int width = 0;
  double init_std = 0;
  std::optional<int64_t> padding_id;  // This id's row starts as zeros, with no gradient.
  // An id gets a stored row at the commit by which it has been counted this often. Until then it
  // is a candidate, whose gradient is dropped.
  int64_t min_count = 1;
  // A row or candidate is forgotten at the commit that is this many steps after the last one that
  // gave it a gradient. 0 keeps it for good.
  int64_t expire_after_steps = 0;
  bool frozen = false;  // Keeps its initial rows, and has no gradient or optimizer state.

  bool Has(int64_t id) const { return !rows || (0 <= id && id < *rows); }
  bool counts() const { return min_count > 1 && !frozen; }
  bool expires() const { return expire_after_steps > 0 && !frozen; }

  bool operator==(const TableSpec&) const = default;
};

}  // namespace shoal

#endif  // COMMON_TENSORS_TABLE_SPEC_H_
