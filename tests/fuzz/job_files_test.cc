// Files that once crashed a parser, or got past it.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "tests/fuzz/parsers.h"

namespace shoal::fuzz {
namespace {

// Seed 0 is a checkpoint without tables, and seed 1 one with them.
absl::StatusCode CodeOfIndexWith(std::string_view before, std::string_view after, int seed = 0) {
  const std::string& files = std::ranges::find(Parsers(), "checkpoint", &Parser::name)->seeds[seed];
  return Parse("checkpoint", absl::StrReplaceAll(files, {{before, after}})).code();
}

TEST(JobFiles, TablesThatServersWouldRefuseAreDamaged) {
  EXPECT_EQ(CodeOfIndexWith(R"("rows": 4)", R"("rows": 1099511627776)", 1), absl::StatusCode::kOk);
  for (const auto& [before, after] : {std::pair(R"("width": 2)", R"("width": 4294967298)"),
                                      {R"("width": 2)", R"("width": 1e300)"},
                                      {R"("rows": 4)", R"("rows": 1)"},
                                      {R"("buckets": 2)", R"("buckets": 4294967298)"},
                                      {R"("tied")", R"("bias")"},
                                      {"sparse_adam", "adagrad"}}) {
    EXPECT_EQ(CodeOfIndexWith(before, after, 1), absl::StatusCode::kDataLoss) << after;
  }
}

TEST(JobFiles, AnIndexThatServersWouldRefuseIsDamaged) {
  EXPECT_EQ(CodeOfIndexWith(R"("step": 3)", R"("step": -3)"), absl::StatusCode::kDataLoss);
  EXPECT_EQ(CodeOfIndexWith(R"("step": 3)", R"("step": 3000000000)"), absl::StatusCode::kDataLoss);
  EXPECT_EQ(CodeOfIndexWith(R"("updates": 0)", R"("updates": 9223372036854775807)"),
            absl::StatusCode::kDataLoss);
}

TEST(JobFiles, ANameThatYamlCouldNotReadBackIsRefused) {
  const auto code_with = [](const std::string& fields) {
    const std::string job = "output_dir: /run\ndata: {train: /a.tsv}\nmodel:\n  config: ";
    return Parse("config", static_cast<char>(0) + job + fields).code();
  };
  const std::string longest(998, 'a');
  EXPECT_EQ(code_with("{" + longest + ": {" + longest + ": 1}}"), absl::StatusCode::kOk);
  const std::string too_long = "? " + std::string(1100, 'a') + " : 1";
  EXPECT_EQ(code_with("{" + too_long + "}"), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(code_with("{a: {" + too_long + "}}"), absl::StatusCode::kInvalidArgument);
}

TEST(JobFiles, OnlyIpv6HasAZone) {
  EXPECT_EQ(Parse("address", "[fe80::1%eth0]:0").code(), absl::StatusCode::kOk);
  EXPECT_EQ(Parse("address", "[fe8%eth0]:0").code(), absl::StatusCode::kInvalidArgument);
}

TEST(JobFiles, DeepNestingDoesNotOverflowTheStack) {
  const std::string deep = std::string(400'000, '[') + std::string(400'000, ']');
  EXPECT_EQ(CodeOfIndexWith(R"("step": 3)", R"("step": )" + deep), absl::StatusCode::kDataLoss);
  EXPECT_EQ(Parse("trace", R"({"x":)" + deep + R"(,"args":{"step":5}})"), absl::OkStatus());
  for (const std::string_view parser : {"cluster", "best", "summary"}) {
    EXPECT_EQ(Parse(parser, R"({"x":)" + deep + R"(,"y":1,"z":2})").code(),
              absl::StatusCode::kDataLoss);
  }
}

}  // namespace
}  // namespace shoal::fuzz
