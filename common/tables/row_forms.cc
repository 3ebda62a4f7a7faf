#include "common/tables/row_forms.h"

#include <cstring>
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

bool HasPossibleRecords(const RowBlock& state, absl::Span<const TableSpec> tables,
                        int64_t version) {
  for (size_t number = 0; number < tables.size(); ++number) {
    const TableSpec& table = tables[number];
    const auto is_alive = [&](int32_t last_step) {
      return 0 <= last_step && last_step <= version &&
             version - last_step < table.expire_after_steps;
    };
    const RowSection& rows = state.sections()[number];
    for (int64_t i = 0; table.expires() && i < rows.size(); ++i) {
      int32_t last_step;
      std::memcpy(&last_step, rows.record(i + 1) - sizeof(last_step), sizeof(last_step));
      if (!is_alive(last_step)) return false;
    }
    const RowSection& candidates = state.sections()[tables.size() + number];
    for (int64_t i = 0; i < candidates.size(); ++i) {
      CandidateRecord candidate;
      std::memcpy(&candidate, candidates.record(i), sizeof(candidate));
      if (!table.counts() || candidate.count < 1 || candidate.count >= table.min_count ||
          (table.expires() && !is_alive(candidate.last_step))) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace shoal
