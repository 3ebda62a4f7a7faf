#include "tests/simulator/toy_tables.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"
#include "common/tensors/fixed_point.h"

namespace shoal::simulator {
namespace {

// The ids of a table that takes any. Some differ only in their upper half.
constexpr std::array<int64_t, 12> kAnyIds = {
    0,           1,         -1,        2, -7, 1000003, int64_t{1} << 32, (int64_t{1} << 32) + 1,
    -(1L << 40), INT64_MIN, INT64_MAX, 64};

}  // namespace

ToyTables::ToyTables(const Scenario& scenario) : scenario_(scenario) {
  Random random(scenario.config.seed);
  for (int table = 0; table < std::ssize(specs()); ++table) {
    initial_.emplace_back(scenario.config.seed, specs()[table]);
    for (int i = 0; i < scenario.given_rows; ++i) {
      std::vector<float>& row = given_rows_[{table, PickId(table, random.Bits())}];
      row.resize(specs()[table].width);
      for (float& value : row) value = static_cast<float>(random.Fraction() - 0.5);
    }
  }
}

bool ToyTables::trained() const { return !std::ranges::all_of(specs(), &TableSpec::frozen); }

int ToyTables::BucketOfRow(const RowKey& key) const { return BucketOf(key.id, scenario_.buckets); }

int64_t ToyTables::PickId(int table, uint64_t hash) const {
  const std::optional<int64_t>& rows = specs()[table].rows;
  return rows ? static_cast<int64_t>(hash % *rows) : kAnyIds[hash % kAnyIds.size()];
}

Payload ToyTables::GivenBucket(int bucket) const {
  RowRecords records;
  for (const auto& [key, row] : given_rows_) {
    if (BucketOfRow(key) == bucket) records[key] = BytesOf<float>(row);
  }
  return EncodeRecords(WeightsForm(specs()), records);
}

std::vector<float> ToyTables::InitialRow(const RowKey& key) const {
  std::vector<float> row(specs()[key.table].width);
  initial_[key.table].Write(key.id, row.data());
  return row;
}

std::vector<RowKey> ToyTables::Lookups(int64_t step, int64_t sample) const {
  std::vector<RowKey> lookups;
  for (int table = 0; table < std::ssize(specs()); ++table) {
    const uint64_t table_in_step = Mix(Mix(scenario_.config.seed + step * 1009) + table);
    if (scenario_.rests_tables && table_in_step % 3 == 0) continue;
    Random random(table_in_step + sample);
    for (int64_t left = random.Between(0, 2); left > 0; --left) {
      lookups.push_back({table, PickId(table, random.Bits())});
    }
  }
  return lookups;
}

std::vector<int> ToyTables::Unused(int64_t step, absl::Span<const int64_t> samples) const {
  std::vector<int> unused;
  for (int table = 0; table < std::ssize(specs()); ++table) {
    if (!specs()[table].frozen) unused.push_back(table);
  }
  for (const int64_t sample : samples) {
    for (const RowKey& key : Lookups(step, sample)) std::erase(unused, key.table);
  }
  return unused;
}

void ToyTables::AddGradient(int64_t sample, absl::Span<const RowKey> lookups, uint64_t hash,
                            RowGradients& sum) const {
  // Sixteenths add up exactly in fp32. A deterministic job gets more digits than fp32 has.
  const double unit = scenario_.config.train.deterministic ? 1 / kFixedPointUnitsPerOne : 1.0 / 16;
  for (const RowKey& key : lookups) {
    const TableSpec& table = specs()[key.table];
    if (table.frozen || key.id == table.padding_id) continue;
    RowGradient& row = sum[key];
    row.values.resize(table.width);
    if (table.counts()) ++row.count;
    if (sample % 8 == 7) continue;  // A gradient of zero touches its row too.
    row.values[0] += static_cast<double>(sample + 1) / 16;
    for (int column = 1; column < table.width; ++column) {
      hash = Mix(hash);
      row.values[column] +=
          std::floor(static_cast<double>(static_cast<int64_t>(hash)) * 0x1p-62 / unit) * unit;
    }
  }
}

}  // namespace shoal::simulator
