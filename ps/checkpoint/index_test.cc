#include "ps/checkpoint/index.h"

#include <gtest/gtest.h>

#include "common/config/file/config_file.h"

namespace shoal::ps {
namespace {

TEST(Index, TheConfigSaysWhichUpdateRuleAStoredStatisticHas) {
  for (const auto& [yaml, rule] : {std::pair("model: {type: external}", UpdateRule::kAdd),
                                   std::pair("data: {train: /data}", UpdateRule::kMovingAverage)}) {
    Index index{ParseConfig(yaml, "job.yaml", {"output_dir=/run", "train.max_steps=1"}).value()};
    ParameterList& parameters = index.manifest.parameters;
    parameters.Add("weight", {2}, /*decays=*/true);
    parameters.Add("mean", {2}, /*decays=*/false);
    parameters.SetUpdateRule(1, rule);
    EXPECT_EQ(ParseIndex(IndexJson(index), "index").value().manifest.parameters, parameters);
  }
}

}  // namespace
}  // namespace shoal::ps
