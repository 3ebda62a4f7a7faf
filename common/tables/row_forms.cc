#include "common/tables/row_forms.h"

#include <utility>

#include "common/tables/buckets.h"

namespace shoal {
namespace {

constexpr int kFloatBytes = sizeof(float);

}  // namespace

int OptimizerFloats(const TableSpec& table, TableOptimizer optimizer) {
  if (table.frozen) return 0;
  switch (optimizer) {
    case TableOptimizer::kSparseAdam:
      return 2 * table.width;
    case TableOptimizer::kAdagrad:
      return table.width;
    case TableOptimizer::kRowwiseAdagrad:
      return 1;
    case TableOptimizer::kSgd:
      break;
  }
  return 0;
}

RowForm IdsForm(absl::Span<const TableSpec> tables) { return RowForm(tables.size()); }

RowForm GradientsForm(absl::Span<const TableSpec> tables, bool fixed_point) {
  const int number_bytes = fixed_point ? 2 * kFloatBytes : kFloatBytes;
  RowForm form;
  for (const TableSpec& table : tables) {
    form.push_back((table.width + (table.counts() ? 1 : 0)) * number_bytes);
  }
  return form;
}

RowForm WeightsForm(absl::Span<const TableSpec> tables) {
  RowForm form;
  for (const TableSpec& table : tables) form.push_back(table.width * kFloatBytes);
  return form;
}

RowForm StateForm(absl::Span<const TableSpec> tables, TableOptimizer optimizer) {
  RowForm form;
  for (const TableSpec& table : tables) {
    const int numbers = table.width + OptimizerFloats(table, optimizer) + (table.expires() ? 1 : 0);
    form.push_back(numbers * kFloatBytes);
  }
  form.resize(2 * tables.size(), sizeof(CandidateRecord));
  return form;
}

std::optional<RowBlock> ParseBucket(Payload payload, const RowForm& form,
                                    absl::Span<const TableSpec> tables, int bucket, int buckets) {
  std::optional<RowBlock> block = RowBlock::Parse(std::move(payload), form);
  if (!block) return std::nullopt;
  for (size_t index = 0; const RowSection& section : block->sections()) {
    const TableSpec& table = tables[index++ % tables.size()];
    for (int64_t i = 0; i < section.size(); ++i) {
      const int64_t id = section.ids[i];
      if (!table.Has(id) || BucketOf(id, buckets) != bucket) return std::nullopt;
      if (i > 0 && id <= section.ids[i - 1]) return std::nullopt;
    }
  }
  return block;
}

}  // namespace shoal
