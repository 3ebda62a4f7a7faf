#include "tools/cli/launch/script_job.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal::cli {
namespace {

std::string FolderOf(const std::string& identity, const std::string& settings,
                     const std::vector<std::string>& overrides = {}) {
  const ScriptJob job{.settings = settings, .name = "train", .identity = identity};
  const absl::StatusOr<Config> config = job.ConfigWith(overrides);
  EXPECT_TRUE(config.ok()) << config.status();
  return config.value_or(Config()).output_dir;
}

TEST(ScriptJob, DefaultFolderFollowsTheScriptAndTheResult) {
  const std::string folder = FolderOf("a", R"({"seed": 1})");
  EXPECT_THAT(folder, testing::MatchesRegex("/.*/runs/train-[0-9a-f]{12}"));
  EXPECT_EQ(FolderOf("a", "{}", {"seed=1", "cluster.workers=4", "checkpoint.keep=1"}), folder);
  EXPECT_NE(FolderOf("b", R"({"seed": 1})"), folder);
  EXPECT_NE(FolderOf("a", R"({"seed": 2})"), folder);
  EXPECT_NE(FolderOf("a", R"({"seed": 1})", {"optimizer.lr=1"}), folder);
  EXPECT_EQ(FolderOf("a", R"({"output_dir": "/own"})"), "/own");
}

TEST(ScriptJob, RefusesWhatIsNoJob) {
  const auto with_name = [](const std::string& name) {
    return ScriptJob::Parse(R"({"settings": "{}", "identity": "a", "why_alone": "", "name": )" +
                            name + "}\n");
  };
  EXPECT_EQ(with_name(R"("train")").value_or(ScriptJob()).name, "train");
  for (const char* name : {R"("../up")", R"("")", "3", ""}) {
    EXPECT_TRUE(absl::IsInvalidArgument(with_name(name).status())) << name;
  }
  EXPECT_TRUE(absl::IsInvalidArgument(ScriptJob::Parse("[]").status()));
}

}  // namespace
}  // namespace shoal::cli
