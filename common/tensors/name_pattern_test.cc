#include "common/tensors/name_pattern.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal {
namespace {

TEST(NamePattern, NumbersTablesAfterTensors) {
  ParameterList parameters;
  parameters.Add("top.weight", {2}, true);
  parameters.Add("top.bias", {2}, false);
  parameters.SetTables({{.name = "users.weight"}, {.name = "items.weight"}}, 1);
  EXPECT_THAT(*FindMatches({"*.weight"}, "here", parameters), testing::ElementsAre(0, 2, 3));
  EXPECT_THAT(*FindMatches({"items.*"}, "here", parameters), testing::ElementsAre(3));
}

TEST(NamePattern, GivesATableAsTheExampleInAModelWithoutTensors) {
  ParameterList parameters;
  parameters.SetTables({{.name = "users.weight"}}, 1);
  const absl::Status status = CheckPattern("users", "here", parameters);
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(status.message(), testing::AllOf(testing::HasSubstr("no tensor or table"),
                                               testing::HasSubstr("users.weight")));
}

}  // namespace
}  // namespace shoal
