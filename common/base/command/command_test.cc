#include "common/base/command/command.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace shoal {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

struct Result {
  int exit_status = 0;
  std::string printed;
  Arguments arguments;
};

Result RunTool(std::vector<const char*> words) {
  Result result;
  const auto keep = [&](const Arguments& arguments) {
    result.arguments = arguments;
    return absl::OkStatus();
  };
  const Command tool = {
      .name = "tool",
      .usage = "COMMAND ...",
      .subcommands = {{.name = "tool run",
                       .summary = "runs a job",
                       .usage = "CONFIG ...",
                       .operand = "CONFIG",
                       .takes_more_words = true,
                       .flags = {kKeyFileFlag, kAllowChangeFlag, {"json", "", "print JSON"}},
                       .footer = "The end.",
                       .run = keep},
                      {.name = "tool scale", .flags = {{"to", "N", "", true}}, .run = keep},
                      {.name = "tool other", .forwards = true, .run = keep}}};
  words.insert(words.begin(), "tool");
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  result.exit_status = RunCommand(tool, static_cast<int>(words.size()), words.data());
  result.printed = testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr();
  return result;
}

TEST(Command, FlagsStandAnywhereAndMayBeRepeated) {
  const Arguments arguments =
      RunTool({"run", "--allow-change", "a", "job", "--json", "--allow-change=[b,c]", "k=v"})
          .arguments;
  EXPECT_THAT(arguments.positional, ElementsAre("job", "k=v"));
  EXPECT_THAT(arguments.flags, ElementsAre(Pair("allow-change", "a"), Pair("allow-change", "[b,c]"),
                                           Pair("json", "")));
}

TEST(Command, AnEmptyValueDoesNotTakeTheNextWord) {
  const Arguments arguments = RunTool({"run", "--key-file=a", "--key-file=", "job"}).arguments;
  EXPECT_EQ(arguments.Flag("key-file"), "");
  EXPECT_THAT(arguments.positional, ElementsAre("job"));
}

TEST(Command, OverridesAndAScriptsWordsPassUntouched) {
  const Arguments arguments =
      RunTool({"run", "[a,b]", "k=", "", "++", "--json", "--", "python", "--help", "--x=", "--"})
          .arguments;
  EXPECT_THAT(arguments.positional,
              ElementsAre("[a,b]", "k=", "", "++", "python", "--help", "--x=", "--"));
  EXPECT_EQ(arguments.after_dashes, 4U);
  EXPECT_THAT(RunTool({"other", "--help", "--"}).arguments.positional, ElementsAre("--help", "--"));
}

TEST(Command, HelpAndVersionNeedNothingElse) {
  EXPECT_THAT(RunTool({"--help"}).printed, testing::ContainsRegex("run +runs a job"));
  const std::string help = RunTool({"run", "-h"}).printed;
  EXPECT_THAT(help, StartsWith("Usage: tool run CONFIG ...\n"));
  EXPECT_THAT(help, testing::ContainsRegex("\n  --key-file FILE +the job's key"));
  EXPECT_THAT(help, testing::EndsWith("\n\nThe end.\n"));
  EXPECT_THAT(RunTool({"scale", "--help"}).printed, StartsWith("Usage:"));
  EXPECT_THAT(RunTool({"scale", "--version"}).printed, StartsWith("shoal 0."));
}

TEST(Command, MisuseExitsWithTwoAndNamesItsCause) {
  const std::vector<std::pair<std::vector<const char*>, std::string>> cases = {
      {{}, "give a command; see tool --help"},
      {{"walk", "--help"}, "unknown command \"walk\""},
      {{"run"}, "give a CONFIG; see tool run --help"},
      {{"run", "job", "--fast"}, "unknown flag \"--fast\""},
      {{"run", "job", "-x"}, "unknown flag \"-x\""},
      {{"run", "job", "--key-file"}, "a value must follow \"--key-file\""},
      {{"run", "job", "--json=false"}, "--json takes no value"},
      {{"scale"}, "--to is required"},
      {{"scale", "--to", "1", "2"}, "unexpected \"2\""}};
  for (const auto& [words, cause] : cases) {
    const Result result = RunTool(words);
    EXPECT_EQ(result.exit_status, 2) << cause;
    EXPECT_THAT(result.printed, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace shoal
