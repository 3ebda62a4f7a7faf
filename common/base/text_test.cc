#include "common/base/text.h"

#include <gtest/gtest.h>

namespace shoal {
namespace {

TEST(Text, ControlCharactersAndBrokenBytesAreEscaped) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xff"), "é\\x1b[2J\\n\\xff");
}

TEST(Text, LongTextIsCutBetweenCharacters) {
  EXPECT_EQ(Quoted(std::string(79, 'a') + "éé"), "\"" + std::string(79, 'a') + "...\"");
}

TEST(Text, CountsAreGroupedAndPlural) {
  EXPECT_EQ(Counted(1, "step"), "1 step");
  EXPECT_EQ(Counted(999, "step"), "999 steps");
  EXPECT_EQ(Counted(1234567, "step"), "1,234,567 steps");
}

}  // namespace
}  // namespace shoal
