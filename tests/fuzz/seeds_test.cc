// Part of each fuzzer's test.
#include <gtest/gtest.h>

#include "tests/fuzz/parsers.h"

namespace shoal::fuzz {
namespace {

// A seed that is refused would leave the fuzzer at the parser's front door.
TEST(Seeds, AreAccepted) {
  for (const Parser& parser : Parsers()) {
    EXPECT_FALSE(parser.seeds.empty()) << parser.name;
    for (size_t i = 0; i < parser.seeds.size(); ++i) {
      EXPECT_EQ(parser.parse(parser.seeds[i]), absl::OkStatus()) << parser.name << "-" << i;
    }
  }
}

}  // namespace
}  // namespace shoal::fuzz
