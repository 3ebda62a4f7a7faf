#include "common/tables/buckets.h"

#include <algorithm>
#include <bit>

#include "common/protocol/limits.h"

namespace shoal {
namespace {

constexpr double kValuesPerBucket = 1 << 21;
constexpr double kLeastBuckets = 64;
constexpr double kBucketsForAnyIds = 1024;

}  // namespace

int BucketsFor(absl::Span<const TableSpec> tables) {
  if (tables.empty()) return 0;
  double least = kLeastBuckets;
  double values = 0;
  for (const TableSpec& table : tables) {
    if (!table.rows) least = kBucketsForAnyIds;
    values += static_cast<double>(table.rows.value_or(0)) * table.width;
  }
  const double wanted = std::clamp<double>(values / kValuesPerBucket, least, kMaxBuckets);
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)));
}

}  // namespace shoal
