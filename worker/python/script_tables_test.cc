#include "worker/python/script_tables.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "common/tables/buckets.h"
#include "worker/python/offered_model.h"

namespace shoal::python {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Json Table(const char* changes) {
  Json table = Json::parse(R"({"name": "items.weight", "aliases": [], "rows": 10, "width": 2,
      "init_std": 0, "padding_id": null, "min_count": 1, "expire_after_steps": 0, "frozen": false,
      "initial": null})");
  table.update(Json::parse(changes));
  return table;
}

absl::StatusOr<ParameterList> OnlyTables(const std::vector<Json>& tables) {
  return ParametersIn(Json::array(), tables);
}

uintptr_t Address(const auto& array) { return reinterpret_cast<uintptr_t>(array.data()); }

TEST(OfferedModel, RefusesTablesBeyondTheLimits) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"rows": 0})", "table items.weight: num_embeddings is 0; it may be from 1 to"},
      {R"({"rows": 1e30})", "num_embeddings is 1e+30"},
      {R"({"width": 4294967298})", "embedding_dim is 4294967298; it may be from 1 to 65536"},
      {R"({"padding_id": 10})", "padding_idx is 10; it may be from 0 to 9"},
      {R"({"rows": null, "padding_id": 9223372036854775808})", "padding_idx is 92233"},
      {R"({"rows": null, "min_count": 0})", "min_count is 0"},
      {R"({"rows": null, "expire_after_steps": -1})", "expire_after_steps is -1"},
      {R"({"min_count": 2})", "need num_embeddings=None"},
      {R"({"init_std": -1})", "init_std is -1"},
      {R"({"rows": null, "aliases": ["items.ids"]})", "would have \"items.ids\" twice"}};
  for (const auto& [changes, message] : cases) {
    const absl::Status status = OnlyTables({Table(changes)}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << changes;
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
  EXPECT_THAT(OnlyTables(std::vector<Json>(kMaxTables + 1)).status().message(),
              HasSubstr("has 4,097 tables; the limit is 4096"));
}

TEST(OfferedModel, FreezesAndDescribesTables) {
  ParameterList parameters =
      OnlyTables({Table("{}"), Table(R"({"name": "users.weight", "rows": null, "width": 8})")})
          .value();
  EXPECT_EQ(parameters.buckets(), BucketsFor(parameters.tables()));
  Config config;
  config.model.freeze = {"users.*"};
  ASSERT_TRUE(Freeze(config, parameters).ok());
  EXPECT_THAT(DescribeModel(parameters, 5),
              HasSubstr("; 2 tables (10 rows, 1 of any ids, width 2 to 8, 1 frozen); 5 samples"));
  config.model.freeze = {"items.*"};
  EXPECT_THAT(Freeze(config, parameters).message(), HasSubstr("no parameter to train"));
}

TEST(ScriptTables, LooksUpInOpenRowsAsTheyAreAtThatTime) {
  const std::vector<int64_t> stored_ids = {3, 7};
  std::vector<float> stored = {1, 2, 3, 4};
  const std::vector<int64_t> ids = {7, 3, 5, 7};
  const std::vector<int64_t> offsets = {0, 2};
  std::vector<float> out(4);
  const Json lookup = {
      {"table", 0}, {"ids", Address(ids)}, {"count", 4},   {"offsets", Address(offsets)},
      {"bags", 2},  {"mean", true},        {"weights", 0}, {"out", Address(out)}};
  const Json request = {{"lookups", Json::array({lookup})}, {"keep", true}};
  ScriptTables tables;
  EXPECT_FALSE(tables.LookUp(request).ok());
  Json table = Table("{}");
  table["initial"] = {{"count", 2}, {"ids", Address(stored_ids)}, {"values", Address(stored)}};
  ASSERT_TRUE(tables.OpenRows({{"tables", Json::array({table})}, {"seed", 1}}).ok());
  EXPECT_EQ(tables.LookUp(request).value().dump(), R"({"handles":[-1],"lost":false,"pulls":0})");
  EXPECT_THAT(out, ElementsAre(2, 3, 1.5, 2));
  stored[0] = 5;
  ASSERT_TRUE(tables.LookUp(request).ok());
  EXPECT_EQ(out[0], 4);
  EXPECT_THAT(
      tables.AddRowGradients(Json::parse(R"({"gradients": [{"handle": -1}]})")).status().message(),
      HasSubstr("called outside this batch"));
}

}  // namespace
}  // namespace shoal::python
