#ifndef WORKER_TABLES_LOOKUP_H_
#define WORKER_TABLES_LOOKUP_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/tensors/table_spec.h"

namespace shoal::worker {

// One call of a table, as of PyTorch's embedding or embedding_bag. It refers to its caller's
// arrays.
struct Lookup {
  // The number of rows in the output.
  int64_t outputs() const { return offsets ? std::ssize(*offsets) : std::ssize(ids); }
  // Output `index` is made of the ids in [Begin(index), Begin(index + 1)).
  int64_t Begin(int64_t index) const {
    if (!offsets) return index;
    return index < outputs() ? (*offsets)[index] : std::ssize(ids);
  }

  int table = 0;
  absl::Span<const int64_t> ids;
  // Where each bag begins. A bag gives the sum of its rows, without those of the padding id. If
  // there are no offsets, each id gives its row.
  std::optional<absl::Span<const int64_t>> offsets;
  bool mean = false;               // Divides a bag's sum by the number of its rows.
  const float* weights = nullptr;  // A factor for each id, only in bags that are summed.
};

// The gradient of a lookup's output, and what to do with it.
struct OutputGradient {
  const float* values = nullptr;
  int64_t stride = 0;  // The floats from one row to the next.
  float scale = 1;
  bool only_finite = false;  // Whether a term that is not finite counts as 0.
};

// Checks all but the ids. An InvalidArgument names the table.
absl::Status CheckLookup(const Lookup& lookup, const TableSpec& table);

// The InvalidArgument for an id that `table` does not have.
absl::Status IdOutOfRange(const TableSpec& table, int64_t id);

}  // namespace shoal::worker

#endif  // WORKER_TABLES_LOOKUP_H_
