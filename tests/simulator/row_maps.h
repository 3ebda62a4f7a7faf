// The simulator keeps rows in plain maps, and turns them into row blocks only at its edges.
#ifndef TESTS_SIMULATOR_ROW_MAPS_H_
#define TESTS_SIMULATOR_ROW_MAPS_H_

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "common/tensors/table_spec.h"

namespace shoal::simulator {

struct RowKey {
  int table;
  int64_t id;

  auto operator<=>(const RowKey&) const = default;
};

using RowValues = std::map<RowKey, std::vector<float>>;

struct RowGradient {
  std::vector<double> values;  // Exact, in fixed point too.
  int64_t count = 0;           // 0 unless the table counts.

  RowGradient& operator+=(const RowGradient& other);
  // The values, rounded as a shard rounds them.
  std::vector<float> Rounded() const { return {values.begin(), values.end()}; }
};
using RowGradients = std::map<RowKey, RowGradient>;

// The bytes of each record of a row block. A key's `table` is its section.
using RowRecords = std::map<RowKey, std::string>;

Payload EncodeRecords(const RowForm& form, const RowRecords& records);

// Both use GradientsForm. DecodeGradients needs a well-formed block.
Payload EncodeGradients(absl::Span<const TableSpec> tables, bool fixed_point,
                        const RowGradients& gradients);
RowGradients DecodeGradients(absl::Span<const TableSpec> tables, bool fixed_point,
                             const Payload& block);

template <typename T>
std::string_view BytesOf(absl::Span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
void AppendBytes(const T& value, std::string& bytes) {
  bytes += BytesOf(absl::MakeConstSpan(&value, 1));
}

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_ROW_MAPS_H_
