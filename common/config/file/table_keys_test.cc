#include "common/config/file/table_keys.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/config/file/testing/parsing.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

absl::StatusOr<Config> ScriptsJob(const std::vector<std::string>& overrides) {
  return ParseConfig("output_dir: /out\nmodel: {type: external}\n", "job.yaml", overrides);
}

std::vector<std::string> KeysThatDiffer(const std::vector<std::string>& before,
                                        const std::vector<std::string>& after) {
  std::vector<std::string> keys;
  for (const auto& difference : ResultDifferences(*ScriptsJob(before), *ScriptsJob(after))) {
    keys.push_back(difference.key);
  }
  return keys;
}

TEST(TableKeys, AreWrittenOnlyIfOneIsSetAndAreReadBack) {
  EXPECT_THAT(ConfigYaml(*ScriptsJob({})), Not(HasSubstr("tables")));
  const std::string yaml = ConfigYaml(
      *ScriptsJob({"tables.optimizer=rowwise_adagrad", "tables.lr=0.5", "tables.eps=1e-6"}));
  const TablesConfig tables = ParseStoredConfig(yaml, "copy").value().tables;
  EXPECT_EQ(tables.optimizer, TableOptimizer::kRowwiseAdagrad);
  EXPECT_EQ(tables.lr, 0.5);
  EXPECT_EQ(tables.eps, 1e-6);
}

TEST(TableKeys, AreRefusedWhereTheyWouldDoNothing) {
  for (const char* setting : {"tables.optimizer=sgd", "tables.lr=1", "tables.eps=0.1"}) {
    EXPECT_THAT(Error("", {setting}), HasSubstr("it needs model.type external"));
  }
  for (const char* sgd : {"tables.optimizer=sgd", "optimizer.type=sgd"}) {
    EXPECT_THAT(ScriptsJob({sgd, "tables.eps=0.1"}).status().message(),
                HasSubstr("tables.eps has no effect"));
  }
}

TEST(TableKeys, SparseAdamBesideSgdTakesTheBetas) {
  std::vector<std::string> settings = {"optimizer.type=sgd", "optimizer.betas=[0.5,0.6]"};
  EXPECT_FALSE(ScriptsJob(settings).ok());
  settings.emplace_back("tables.optimizer=sparse_adam");
  EXPECT_THAT(ConfigYaml(ScriptsJob(settings).value()), HasSubstr("betas: [0.5, 0.6]"));
}

TEST(TableKeys, DifferOnlyIfTheyMeanSomethingElse) {
  EXPECT_THAT(KeysThatDiffer({"tables.optimizer=sparse_adam", "tables.lr=2e-5"}, {}), IsEmpty());
  EXPECT_THAT(KeysThatDiffer({}, {"optimizer.type=sgd", "optimizer.lr=1"}),
              ElementsAre("optimizer.type", "optimizer.lr"));
  EXPECT_THAT(KeysThatDiffer({}, {"tables.optimizer=adagrad", "tables.lr=1", "tables.eps=0.1"}),
              ElementsAre("tables.optimizer", "tables.lr", "tables.eps"));
}

TEST(TableKeys, AreSuggestedOnlyForANameThatSpeaksOfTables) {
  EXPECT_THAT(Error("", {"table.lr=1"}), EndsWith("tables.lr"));
  EXPECT_THAT(Error("", {"train.eps=1"}), EndsWith("optimizer.eps"));
}

}  // namespace
}  // namespace shoal
