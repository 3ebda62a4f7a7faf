#include "ps/checkpoint/index.h"

#include <gtest/gtest.h>

#include "common/config/file/config_file.h"
#include "common/protocol/limits.h"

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

TEST(Index, ABaseAndTheNameOfTheWeightsAreKeptAndMayBeAbsent) {
  Index index{ParseConfig("model: {type: external}", "job.yaml", {"output_dir=/run"}).value()};
  index.manifest.parameters.Add("weight", {2}, /*decays=*/true);
  const auto reread = [&index] { return ParseIndex(IndexJson(index), "index"); };
  EXPECT_EQ(IndexJson(index).find("weights_file"), std::string::npos);
  EXPECT_EQ(reread().value().manifest.weights_file, "model.safetensors");
  EXPECT_EQ(reread().value().manifest.base_checksum, "");

  index.manifest.base_checksum = "0a";
  index.manifest.base_name = "gpt2" + std::string(kMaxBaseTextBytes - 4, '\xff');
  index.manifest.weights_file = "adapter_model.safetensors";
  const Manifest stored = reread().value().manifest;
  EXPECT_EQ(stored.base_checksum, "0a");
  EXPECT_TRUE(stored.base_name.starts_with("gpt2"));
  EXPECT_EQ(stored.weights_file, "adapter_model.safetensors");
  index.manifest.weights_file = "../model.safetensors";
  EXPECT_TRUE(absl::IsDataLoss(reread().status()));
}

}  // namespace
}  // namespace shoal::ps
