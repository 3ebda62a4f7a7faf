#ifndef WORKER_ENGINE_UNUSED_ROWS_H_
#define WORKER_ENGINE_UNUSED_ROWS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/tensors/flat_range.h"
#include "models/batch.h"
#include "models/model.h"
#include "worker/engine/dataset.h"

namespace shoal {

// Finds the rows of a model's lookup table that some samples leave alone.
class UnusedRows {
 public:
  explicit UnusedRows(const Model& model) : table_(model.lookup_table()) {}

  // As rising ranges of the flat space, which are good until the next call.
  absl::Span<const FlatRange> Find(const Dataset& data, absl::Span<const int32_t> samples,
                                   int64_t epoch);

 private:
  std::optional<LookupTable> table_;
  Batch batch_;
  std::vector<char> used_;
  std::vector<FlatRange> unused_;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_UNUSED_ROWS_H_
