#include "worker/tables/initial_row_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "common/tables/row_forms.h"
#include "worker/tables/lease_rows.h"

namespace shoal::worker {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr int64_t kSeed = 3;
using Rows = std::map<std::pair<int, int64_t>, std::vector<float>>;  // By table and id.

std::vector<float> InitialRow(const TableSpec& table, int64_t id) {
  std::vector<float> row(table.width);
  InitialRows(kSeed, table).Write(id, row.data());
  return row;
}

// Three tables with random rows, of which some equal their initial values.
struct RandomRows {
  explicit RandomRows(int seed) {
    std::mt19937 random(seed);
    const std::vector<TableSpec> tables = {
        {.name = "whole", .rows = 200, .width = 3, .init_std = 1},
        {.name = "some", .rows = 500, .width = 1},
        {.name = "any", .width = 8, .init_std = 1}};
    parameters.SetTables(tables, 1 + static_cast<int>(random() % 20));
    for (int table = 0; table < 3; ++table) {
      int64_t id = table == 2 ? -100 : 0;
      for (auto count = random() % 150; count > 0;
           --count, id += table == 0 ? 1 : 1 + random() % 3) {
        std::vector<float> row = InitialRow(tables[table], id);
        const bool changed = random() % 3 > 0;
        if (changed) row[random() % row.size()] += 1;
        if (changed || !tables[table].rows) stored[{table, id}] = row;
        ids[table].push_back(id);
        values[table].insert(values[table].end(), row.begin(), row.end());
      }
      arrays.push_back(
          {std::ssize(ids[table]), table == 0 ? nullptr : ids[table].data(), values[table].data()});
    }
  }

  ParameterList parameters;
  std::array<std::vector<int64_t>, 3> ids;
  std::array<std::vector<float>, 3> values;
  std::vector<RowArrays> arrays;
  Rows stored;
};

// While one exists, $TMPDIR names a folder that does not.
class NoTemporaryFolder {
 public:
  NoTemporaryFolder() { setenv("TMPDIR", (folder_ + "/absent").c_str(), /*overwrite=*/1); }
  ~NoTemporaryFolder() { setenv("TMPDIR", folder_.c_str(), /*overwrite=*/1); }

 private:
  const std::string folder_ = testing::TempDir();
};

TEST(InitialRowFile, GivesEachStoredRowInItsBucketAsOftenAsAskedEvenWithoutAFolder) {
  for (int seed = 0; seed < 20; ++seed) {
    std::optional<NoTemporaryFolder> no_folder;
    if (seed % 2 == 1) no_folder.emplace();
    RandomRows rows(seed);
    const std::vector<TableSpec>& tables = rows.parameters.tables();
    const int buckets = rows.parameters.buckets();
    const InitialRowFile file =
        InitialRowFile::Create(rows.parameters, kSeed, rows.arrays, {.run_bytes = 1 << seed})
            .value();
    rows.values = {};
    for (int start = 0; start < 2; ++start) {
      Rows found;
      for (int bucket = 0; bucket < buckets; ++bucket) {
        const RowBlock block =
            ParseBucket(file.Read(bucket).value(), WeightsForm(tables), tables, bucket, buckets)
                .value();
        for (int table = 0; table < 3; ++table) {
          const RowSection& section = block.sections()[table];
          for (int64_t i = 0; i < section.size(); ++i) {
            const auto* row = reinterpret_cast<const float*>(section.record(i));
            found[{table, section.ids[i]}].assign(row, row + tables[table].width);
          }
        }
      }
      ASSERT_EQ(found, rows.stored) << seed;
    }
  }
}

TEST(LocalRows, GivesStoredRowsAndInitialOnesForTheRest) {
  for (int seed = 0; seed < 5; ++seed) {
    const RandomRows given(seed);
    const std::vector<TableSpec>& tables = given.parameters.tables();
    const LocalRows local(tables, kSeed, given.arrays);
    LeaseRows rows(tables, {.buckets = {0, 4}});
    rows.Begin(1 + seed, 0);
    for (int table = 0; table < 3; ++table) {
      std::vector<int64_t> ids(tables[table].rows.value_or(500));
      std::iota(ids.rbegin(), ids.rend(), tables[table].rows ? 0 : -120);
      std::vector<float> expected;
      for (const int64_t id : ids) {
        const auto stored = given.stored.find({table, id});
        const auto row =
            stored != given.stored.end() ? stored->second : InitialRow(tables[table], id);
        expected.insert(expected.end(), row.begin(), row.end());
      }
      std::vector<float> out(expected.size());
      ASSERT_TRUE(rows.LookUp({{{table, ids}, out.data()}}, /*keep=*/false, local).ok());
      EXPECT_EQ(out, expected);
    }
  }
}

absl::StatusOr<InitialRowFile> CreateFor(const std::vector<int64_t>& ids, int64_t count,
                                         const InitialRowFile::Limits& limits = {}) {
  ParameterList parameters;
  parameters.SetTables({{.name = "items", .rows = 10, .width = 1}}, 1);
  const std::vector<float> values(count, 1);
  const RowArrays arrays{count, ids.empty() ? nullptr : ids.data(), values.data()};
  return InitialRowFile::Create(parameters, kSeed, {arrays}, limits);
}

TEST(InitialRowFile, RefusesBadIdsAndTooLargeABucket) {
  EXPECT_TRUE(CreateFor({}, 10).ok());
  EXPECT_THAT(CreateFor({}, 11).status().message(),
              HasSubstr("table items: id 10 is out of range"));
  EXPECT_THAT(CreateFor({-1, 2}, 2).status().message(), HasSubstr("id -1 is out of range"));
  EXPECT_THAT(CreateFor({1, 2, 2}, 3).status().message(),
              HasSubstr("must rise, and 2 at index 2 follows 2"));
  EXPECT_THAT(CreateFor({}, 10, {.bucket_bytes = 127}).status().message(),
              AllOf(HasSubstr("table items"), HasSubstr("the limit of 127 bytes")));
}

TEST(InitialRowFile, RowsThatFitNowhereFailOnlyAReadWhichSaysHowMuchRoom) {
  const NoTemporaryFolder no_folder;
  EXPECT_TRUE(CreateFor({}, 10, {.memory_bytes = 120}).value().Read(0).ok());
  EXPECT_THAT(
      CreateFor({}, 10, {.memory_bytes = 119}).value().Read(0).status().message(),
      AllOf(HasSubstr("/absent/"), HasSubstr("set TMPDIR to a folder with room for 120 bytes")));
}

}  // namespace
}  // namespace shoal::worker
