#include "tests/fuzz/live_job_rows.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "common/protocol/chunk_layout.h"
#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"

namespace shoal::fuzz {
namespace {

constexpr int kBuckets = 3;
constexpr auto kIds = std::to_array<int64_t>({-5, 1, 2, 3, 4, 6, 7, int64_t{1} << 40});

// A block of the ids for whose table and bucket `wanted` is true, whose records are full of
// `value`.
template <typename Number>
Payload BlockOf(const ParameterList& parameters, const RowForm& form, Number value,
                absl::FunctionRef<bool(const TableSpec& table, int bucket)> wanted) {
  std::vector<std::vector<int64_t>> ids(form.size());
  std::vector<int64_t> counts(form.size());
  for (size_t index = 0; const TableSpec& table : parameters.tables()) {
    for (const int64_t id : kIds) {
      if (table.Has(id) && wanted(table, BucketOf(id, parameters.buckets()))) {
        ids[index].push_back(id);
        ++counts[index];
      }
    }
    ++index;
  }
  const RowBlockWriter block(form, counts);
  for (size_t index = 0; const WritableRowSection& section : block.sections()) {
    std::ranges::copy(ids[index++], section.ids.begin());
    std::fill_n(reinterpret_cast<Number*>(section.records),
                section.size() * section.record_bytes / sizeof(Number), value);
  }
  return block.Finish();
}

template <typename Number>
std::vector<Payload> ShardBlocks(const ParameterList& parameters, const RowForm& form, Number value,
                                 bool with_frozen, int shards) {
  const int first_bucket = ChunkLayout(parameters).buckets().begin;
  std::vector<Payload> blocks;
  blocks.reserve(shards);
  for (int shard = 0; shard < shards; ++shard) {
    blocks.push_back(BlockOf(parameters, form, value, [&](const TableSpec& table, int bucket) {
      return (with_frozen || !table.frozen) &&
             ChunkLayout::ShardOf(first_bucket + bucket, shards) == shard;
    }));
  }
  return blocks;
}

}  // namespace

void GiveTables(ParameterList& parameters) {
  parameters.SetTables(
      {{.name = "items.weight", .rows = 8, .width = 3, .init_std = 1, .padding_id = 0},
       {.name = "users.weight", .width = 2, .min_count = 3, .expire_after_steps = 2},
       {.name = "places.weight", .rows = 4, .width = 1, .frozen = true}},
      kBuckets);
}

Payload BucketBlock(const ParameterList& parameters, const RowForm& form, int bucket) {
  // Only some of the users begin with a row, so that the others become candidates.
  return BlockOf(parameters, form, 0.0F, [bucket](const TableSpec& table, int of_id) {
    return of_id == bucket && (table.rows || bucket == 0);
  });
}

std::vector<Payload> IdBlocks(const ParameterList& parameters, int shards) {
  return ShardBlocks(parameters, IdsForm(parameters.tables()), 0.0F, /*with_frozen=*/true, shards);
}

std::vector<Payload> GradientBlocks(const ParameterList& parameters, bool fixed_point, int shards) {
  const RowForm form = GradientsForm(parameters.tables(), fixed_point);
  return fixed_point ? ShardBlocks(parameters, form, int64_t{1}, /*with_frozen=*/false, shards)
                     : ShardBlocks(parameters, form, 1.0F, /*with_frozen=*/false, shards);
}

}  // namespace shoal::fuzz
