#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "common/config/file/config_file.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

absl::StatusOr<Config> JobWithWeights(const std::string& weights) {
  return ParseConfig("output_dir: run\ndata.train: a.tsv\ntrain.class_weights: " + weights,
                     "job.yaml");
}

TEST(ClassWeightsKey, ReadsWhatItWrites) {
  const Config config = JobWithWeights(R"({yes: 2.5, 0: 0, "a, \"b\"": 1e-9})").value();
  EXPECT_THAT(config.train.class_weights.by_class,
              ElementsAre(Pair("0", 0), Pair("a, \"b\"", 1e-9), Pair("yes", 2.5)));
  EXPECT_EQ(ParseConfig(ConfigYaml(config), "copy")->train.class_weights.by_class,
            config.train.class_weights.by_class);
  const Config balanced = JobWithWeights("Balanced").value();
  EXPECT_TRUE(ParseConfig(ConfigYaml(balanced), "copy")->train.class_weights.balanced);
  EXPECT_FALSE(JobWithWeights("{}")->train.class_weights.is_set());
}

TEST(ClassWeightsKey, RefusesWhatIsNoWeight) {
  const auto refusal = [](const std::string& weights) {
    return std::string(JobWithWeights(weights).status().message());
  };
  for (const std::string weight : {"-1", ".inf", "inf", ".nan", "nan", "1e10", "1e-10", "[1]"}) {
    EXPECT_THAT(refusal("{a: " + weight + "}"),
                HasSubstr("job.yaml:3: train.class_weights: class \"a\": expected"));
  }
  EXPECT_THAT(refusal("[1, 2]"), HasSubstr("expected balanced, or classes with their weights"));
  EXPECT_THAT(refusal("{a: 1, a: 2}"), HasSubstr("\"a\" is set twice"));
  EXPECT_THAT(refusal("{a: 0,5}"), HasSubstr("\"5\" has no weight"));
  EXPECT_THAT(refusal("{null: 1}"), HasSubstr("in quotes"));
  EXPECT_THAT(refusal("balanced\nmodel.type: external"), HasSubstr("has no effect"));
}

TEST(ClassWeightsKey, OtherWeightsAreAnotherResult) {
  const Config config = JobWithWeights("{a: 1, b: 2}").value();
  EXPECT_THAT(ResultDifferences(config, JobWithWeights("{b: 2.0, a: 1}").value()), IsEmpty());
  for (const char* other : {"{a: 1, b: 3}", "balanced", ""}) {
    EXPECT_THAT(ResultDifferences(config, JobWithWeights(other).value()), SizeIs(1)) << other;
  }
}

}  // namespace
}  // namespace shoal
